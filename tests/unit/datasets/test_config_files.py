import pytest

from opengrade.core.errors import InputError
from opengrade.datasets import load_document

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yaml", "no:\n  min: 1e-3\n"),
        ("p.yaml", "\ufeff# Policy\r\nno: {<<: {min: .001}}\r\n"),
        ("p.json", '\ufeff{\r\n\t"no": {"min": 1e-3}\r\n}'),
        ("p.yaml", '{\n\t"no": {"min": 0.001}}'),
        ("p.yaml", "{no: {min: 0.001}}"),
    ],
)
def test_each_spelling_gives_the_same_document(save, name, text):
    assert load_document(save(text, name)) == {"no": {"min": 0.001}}


def test_text_stays_text(save):
    loaded = load_document(save("1: [007, NO, 12:30, 2024-01-31, true, 5, ~]", "m.yaml"))
    assert loaded == {"1": ["007", "NO", "12:30", "2024-01-31", True, 5, None]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.yaml", "a: 1\nb: 2\na: 3\n", "line 3: the key 'a' appears twice"),
        ("p.json", '{\n\t"a": 1,\n\t"a": 2}', "line 3: the key 'a' appears twice"),
        ("p.yaml", "a:\n\tb: 1\n", "line 2: not valid YAML: it has a tab"),
        ("p.yaml", "a:\n  b:\xa01\n  c: 2\n", "no-break space"),
        ("p.json", '{"a": 1,\n}', "a comma has nothing after it"),
        ("p.yaml", "a: 1\n---\nb: 2\n", "single document"),
        ("p.yaml", "a: !!python/name:os.getcwd ''", "is not allowed"),
        ("p.yaml", "a: !!int x", "is not allowed"),
        ("p.yaml", BOMB, "aliases expanded"),
        ("p.yaml", "a: &a [*a]", "aliases expanded"),
        ("p.json", "[" * 5000 + "]" * 5000, "levels deep"),
        ("p.yaml", "a: " + "[" * 150 + "]" * 150, "levels deep"),
        ("p.yaml", "#" * 2**21, "the limit"),
        ("p.yaml", "# Nothing\n", "it is empty"),
        ("p.yaml", "a: é".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_document_is_refused_with_its_cause(save, name, text, message):
    with pytest.raises(InputError, match=name) as caught:
        load_document(save(text, name))
    assert message in str(caught.value)
