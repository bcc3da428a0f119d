import pytest

from opengrade.core.text import excerpt, printable


@pytest.mark.parametrize("text", ["Prix\u00a0: 5\u202f€", "a\u200cb", "👩\u200d🔧", "答\u3000案"])
def test_joiners_and_wide_or_fixed_spaces_are_shown_as_they_are(text):
    assert printable(text) == text


def test_nothing_drives_the_terminal_or_starts_a_line():
    assert printable("\x1b[2J\x9b\r\n\t\u202e\ud800") == r"\x1b[2J\x9b\r\n\t\u202e\ud800"
    assert excerpt("one\n  two\x1b three", 10) == r"one two\x1b …"
