import pytest

from opengrade.llm.personal_data import find, mask_reply, redact


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("Mail 'o.neil+hr@mail.example.co.uk'.", "email", "o.neil+hr@mail.example.co.uk"),
        ("请发邮件到li@example.cn谢谢", "email", "li@example.cn"),
        ("It is +49 30 901820, ask.", "phone", "+49 30 901820"),
        ("It is (415) 555-2671.", "phone", "(415) 555-2671"),
        ("It is 555-123-4567.", "phone", "555-123-4567"),
        ("It is 020 7946 0958.", "phone", "020 7946 0958"),
        ("Her mobile is 07700900123.", "phone", "07700900123"),
        ("Card 4111-1111-1111-1111 123", "payment_card", "4111-1111-1111-1111"),
        ("In 2024 4111 1111 1111 1111 expired", "payment_card", "4111 1111 1111 1111"),
        ("Amex 3782\u00a0822463\u00a010005.", "payment_card", "3782\u00a0822463\u00a010005"),
        ("Pay DE89 3704 0044 0532 0130 00 by May", "iban", "DE89 3704 0044 0532 0130 00"),
        ("iban:gb82west12345698765432.", "iban", "gb82west12345698765432"),
        ("From 203.0.113.9:8080.", "ip_address", "203.0.113.9"),
        ("From 2001:db8::8a2e:370:7334.", "ip_address", "2001:db8::8a2e:370:7334"),
    ],
)
def test_found(text, kind, value):
    assert [(each.kind, text[each.start : each.end]) for each in find(text)] == [(kind, value)]


@pytest.mark.parametrize(
    "text",
    [
        "Order 4155552671 shipped on 2024-01-31 at 10:30:15 for 1,234,567.89 euros.",
        "Card 4111 1111 1111 1112 and DE89 3704 0044 0532 0130 01 fail their checks.",
        "Version 1.2.3.4 listens on 127.0.0.1 with mask 255.255.255.0, not 999.1.1.1.",
        "Use a[::2], std::abs, logo@2x.png, @mention and npm i left-pad@1.3.0.",
        "ISBN 978-0-306-40615-7, the years 2019-2023, pi 3.4111111111111111, 1 000 000 000.",
    ],
)
def test_lookalikes(text):
    assert find(text) == []


def test_reasoning_is_masked_even_beyond_the_evidence():
    judged = "<answer>Marta Okonkwo lives at 14 Larch Row with Tobias.</answer>"
    reply = {
        "evidence": ["Marta Okonkwo"],
        "note": "It names okonkwo, Tobias and 14 Larch Row.",
    }
    assert mask_reply(reply, judged) == {
        "evidence": ["M**** O******"],
        "note": "It names o******, T***** and ** L**** R**.",
    }


@pytest.mark.parametrize("value", ["4111111111111111", "DE89370400440532013000", "81.2.69.160"])
def test_a_value_after_a_line_break_in_json_is_redacted(value):
    assert value not in redact('{"note": "Yours is\\n' + value + '"}', salt="")


def test_reasoning_keeps_no_word_of_the_judged_text():
    reply = {"note": "The answer says bob okonkwo has diabetes; 张伟的电话", "evidence": []}
    masked = mask_reply(reply, "<answer>bob okonkwo has diabetes. 请联系张伟吧</answer>")
    assert masked["note"] == "The answer says b** o****** has d*******; **的电话"
