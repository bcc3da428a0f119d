import pytest

from opengrade.core.errors import InputError
from opengrade.core.ports import JudgeDefaults
from opengrade.evaluators.checks import CHECKS
from opengrade.evaluators.metrics import MetricEntry, resolve
from opengrade.evaluators.runner import Runner


def resolved(kind, config):
    return resolve([MetricEntry(name="m", kind=kind, config=config)], JudgeDefaults())


def result(kind, config, item, **options):
    results = {}
    Runner(resolved(kind, config), **options).begin({"id": "1", "input": "?", **item}, results)
    return results["m"]


def answer(actual, expected=None, **metadata):
    return {"actual_output": actual, "expected_output": expected, "metadata": metadata}


def ranked(found, gold, **metadata):
    documents = [each if isinstance(each, dict) else {"id": each} for each in found]
    return {"context": {"documents": documents}, "metadata": {"expected_doc_ids": gold, **metadata}}


def context(**fields):
    return {"context": fields}


RANKING = ({}, ranked("ab", ["a"]), ranked("xy", ["a"]), ranked("a", []), {"k": 0})
OBJECT = {"schema": {"type": "object", "required": ["a"]}}
# The config, then an item that passes, one that fails and one that is skipped, then a bad config.
CONFORMANCE = {
    "exact_match": ({}, answer("a", "a"), answer("b", "a"), answer("a"), {"case_sensitive": "no"}),
    "contains": ({}, answer("a b", "b"), answer("a", "b"), answer("a"), {"value": " "}),
    "must_contain": (
        {},
        answer("STRASSE 5", must_contain=["straße", 5]),
        answer("a", must_contain=["a", "b"]),
        answer("a", must_contain=[""]),
        {"k": 1},
    ),
    "token_f1": ({}, answer("The Nile!", "nile"), answer("Po", "Nile"), answer("a"), {"k": 1}),
    "numeric_match": ({}, answer("7.0 d", 7), answer("17", 7), answer("7", "many"), {"pick": 1}),
    "passage_recall": (
        {},
        ranked([{"text": "It is free."}], [], expected_passages=["is  free"]),
        ranked([{"text": "It is dear."}], [], expected_passages=["is free"]),
        ranked([{"text": "It is free."}], []),
        {"k": 0},
    ),
    "regex": ({"pattern": r"^\d+$"}, answer(" 12\n"), answer("1a"), {}, {"pattern": "("}),
    "json_schema": (OBJECT, answer('{"a": 1}'), answer({"b": 1}), {}, {"schema": {"type": 1}}),
    "max_length": ({"max_chars": 5}, answer("hello"), answer("hello!"), {}, {}),
    **dict.fromkeys(("hit_at_k", "recall_at_k", "mrr", "precision_at_k", "ndcg"), RANKING),
    "latency": ({"max_ms": 5}, context(latency_ms=0), context(latency_ms=5.1), {}, {"max_ms": -1}),
    "token_usage": (
        {"max_tokens": 5},
        context(total_tokens=5),
        context(total_tokens=6),
        {},
        {"max_tokens": True},
    ),
    "cost": (
        {"max_usd": 0.3},
        context(cost_usd=0.1 + 0.2),
        context(cost_usd=0.31),
        {},
        {"max_usd": float("nan")},
    ),
    "tool_correctness": (
        {},
        context(tool_calls=[{"name": "refund"}]) | {"metadata": {"expected_tools": ["refund"]}},
        context(tool_calls=[{"name": "delete"}]) | {"metadata": {"expected_tools": ["refund"]}},
        context(tool_calls=[{"name": "refund"}]),
        {"only": []},
    ),
    "classification": ({}, answer(" A", "a"), answer("b", "a"), answer("a"), {"separator": ""}),
    "json_match": (
        {},
        answer('{"a": 1}', {"a": 1}),
        answer({"a": 2}, {"a": 1}),
        answer({"a": 1}, "one"),
        {"ignore_fields": [""]},
    ),
    "tool_call_success": (
        {},
        context(tool_calls=[{"status": "OK"}, {"output": 1}]),
        context(tool_calls=[{"success": True}, {"output": "", "error": "timed out"}]),
        context(tool_calls=[{"name": "search"}]),
        {"x": 1},
    ),
}


@pytest.mark.parametrize("kind", [check.kind for check in CHECKS])
def test_every_check_passes_fails_skips_and_refuses_bad_config(kind):
    config, *items, bad = CONFORMANCE[kind]
    labels = [result(kind, config, item, retrieval_only=True).label for item in items]
    assert labels == ["PASS", "FAIL", "SKIPPED"]
    with pytest.raises(InputError, match=f"config of {kind}"):
        resolved(kind, bad)


@pytest.mark.parametrize(
    ("actual", "expected", "label"),
    [
        (" Zu\u0308rich\n", "Zürich", "PASS"),
        ("paris", "Paris", "FAIL"),
        ({"a": 1, "b": [2.0]}, {"b": [2], "a": 1}, "PASS"),
        ({"a": True}, {"a": 1}, "FAIL"),
        ("1", 1, "FAIL"),
        (0, 0, "PASS"),
    ],
)
def test_exact_match_compares_by_type(actual, expected, label):
    assert result("exact_match", {}, answer(actual, expected)).label == label


@pytest.mark.parametrize(
    ("item", "config", "score"),
    [
        (ranked("aaab", ["b", "b"]), {"k": 2}, 0.5),
        (ranked([{"text": "no id"}, {"text": "none"}, "a"], ["a"]), {}, 1 / 3),
        (ranked([{"id": 7}], ["7"]), {}, 1.0),
        (ranked(["007"], [7]), {}, 0.0),
        (ranked([{"id": "c1", "metadata": {"doc": "a"}}], ["a"]), {"id_field": "doc"}, 1.0),
        (ranked([], ["a"]), {}, 0.0),
        ({"metadata": {"expected_doc_ids": ["a"]}}, {}, 0.0),
        (ranked([{"text": "no id"}], ["a"]), {}, None),
        (ranked([], ["a"], answerable="false"), {}, 0.0),
    ],
)
def test_ranks(item, config, score):
    assert result("mrr", config, item).score == score


def test_a_blank_answer_fails_and_is_counted_apart():
    found = result("max_length", {"max_chars": 5}, answer("  "))
    assert (found.label, found.score, found.metadata) == ("FAIL", 0, {"missing_output": True})
    assert result("mrr", {}, {**ranked("a", ["a"]), "output_error": "it raised"}).label == "FAIL"


@pytest.mark.parametrize("text", ["```json\n{}\n```", "NaN", "{", "[" * 99999])
def test_text_that_is_not_json_fails_any_schema(text):
    assert result("json_schema", {"schema": {}}, answer(text)).label == "FAIL"


@pytest.mark.parametrize("target", ["http://127.0.0.1:1/s.json", "file:///s.json", "#/absent"])
def test_a_reference_never_leaves_the_schema(target):
    with pytest.raises(InputError, match="within the schema"):
        resolved("json_schema", {"schema": {"properties": {"a": {"$ref": target}}}})


def test_references_and_patterns_work_within_a_schema():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"n": {"type": "integer"}},
        "patternProperties": {"^x": {"$ref": "#/definitions/n"}},
        "additionalProperties": False,
    }
    values = ({"x1": 1}, {"x1": "1"}, {"y": 1})
    labels = [result("json_schema", {"schema": schema}, answer(each)).label for each in values]
    assert labels == ["PASS", "FAIL", "FAIL"]


@pytest.mark.parametrize("kind", ["regex", "json_schema"])
def test_a_catastrophic_pattern_is_that_items_error(kind):
    config = {"pattern": r"^(a|aa)+$"}
    text = "a" * 80 + "!"
    if kind == "json_schema":
        config, text = {"schema": config}, f'"{text}"'
    assert result(kind, config, answer(text)).label == "ERROR"


def test_a_pattern_that_would_exhaust_memory_is_refused():
    with pytest.raises(InputError, match="counted repeats"):
        resolved("regex", {"pattern": "((a{1000}){1000}){1000}"})


def test_the_config_hash_covers_defaults():
    def hashed(config):
        return resolved("mrr", config)[0].config_hash

    assert hashed({}) == hashed({"k": 5}) != hashed({"k": 6})


@pytest.mark.parametrize(
    ("wanted", "text", "label"),
    [
        *(("7", text, "FAIL") for text in ("17 days", "70", "7.5", "0.7", "7,000", "it is -7")),
        *(("7", text, "PASS") for text in ("It is 7.", "17 or 7, then", "$7.00", "5-7", "共7天")),
        ("7 days", "17 days", "FAIL"),
        *(("5", text, "FAIL") for text in ("(-5)", "x=-5", "-$5", ".5", "5 000")),
        ("500", "1 500", "FAIL"),
        ("2024", "12.03.2024", "PASS"),
        *(("3.1", text, "FAIL") for text in ("Python 3.10", "v3.10", "3.10 minor", "3.1.0")),
        *(("3.1", text, "PASS") for text in ("$3.10", "3.10 €", "EUR 3.10", "3.10%", "3.10 kg")),
        ("3.10", "Python 3.1", "FAIL"),
        ("3.10", "Python 3.10.", "PASS"),
        ("3.10", "$3.10", "PASS"),
        ("$3.10", "$3.1", "PASS"),
        *(("19.9", text, "PASS") for text in ("19.90 CAD", "19.90 kr", "19.9000")),
        ("19,9", "19,90", "PASS"),
        *((wanted, "1,234.50", "PASS") for wanted in ("1234.5", "1234.50")),
        ("2024.1", "2024.10", "FAIL"),
        ("0.125", "$0.1250", "PASS"),
        ("1000", "1,000", "PASS"),
        ("1,234.5", "$1234.50", "PASS"),
        ("1000", "1.000", "FAIL"),
        ("10", "10.0 km", "PASS"),
        ("1", "10.0 km", "FAIL"),
    ],
)
def test_a_number_does_not_match_inside_another(wanted, text, label):
    item = answer(text, wanted, must_contain=[wanted])
    assert {result(kind, {}, item).label for kind in ("contains", "must_contain")} == {label}


WRAPPED = {"name": "reply", "strict": True, "schema": {"type": "object"}}


@pytest.mark.parametrize(
    ("schema", "text", "label"),
    [
        (WRAPPED, '"hello"', "FAIL"),
        ({"type": "json_schema", "json_schema": WRAPPED}, "{}", "PASS"),
        ({"multipleOf": 0.01, "x-unit": "EUR"}, "19.99", "PASS"),
        ({"multipleOf": 0.01}, "19.995", "FAIL"),
        ({"pattern": r"^\p{L}+$"}, '"Zürich"', "PASS"),
        ({"properties": {"name": {"const": {"any": 1}}}, "if": {}, "then": {}}, "{}", "PASS"),
    ],
)
def test_schemas_as_people_write_them(schema, text, label):
    assert result("json_schema", {"schema": schema}, answer(text)).label == label


@pytest.mark.parametrize(
    "schema", [{"requried": ["a"]}, {"items": {"maxlength": 3}}, {"dependencies": {"a": ["b"]}}]
)
def test_a_keyword_that_would_check_nothing_is_refused(schema):
    with pytest.raises(InputError, match="is not a keyword"):
        resolved("json_schema", {"schema": schema})


@pytest.mark.parametrize(
    ("call", "score"),
    [
        ({"isError": True, "output": "x"}, 0),
        ({"ok": False, "result": "x"}, 0),
        ({"result": {"isError": True, "content": []}}, 0),
        ({"isError": False}, 1),
        ({"ok": True}, 1),
    ],
)
def test_other_ways_in_which_a_tool_says_how_it_ended(call, score):
    assert result("tool_call_success", {}, context(tool_calls=[call])).score == score


@pytest.mark.parametrize(
    ("output", "label"),
    [
        *((each, "FAIL") for each in ({"status": "error"}, '{"error": "denied"}', "Error: 500")),
        *((each, "PASS") for each in ({"status": "shipped"}, "{no json", "No error: all is well")),
    ],
)
def test_a_tool_may_report_its_failure_in_its_output(output, label):
    item = {"id": "1", "input": "?", "context": {"tool_calls": [{"output": output}]}}
    assert result("tool_call_success", {}, item).label == label


@pytest.mark.parametrize(
    ("said", "reference", "label"),
    [
        ("I do not know.", "no", "FAIL"),
        ("It is invalid.", "valid", "FAIL"),
        ("It takes 30 daysx", "takes 30 days", "FAIL"),
        ("Это невозможно.", "возможно", "FAIL"),
        ("You can’t return it.", "You can", "FAIL"),
        ("Take vitamin B12.", "vitamin B", "FAIL"),
        ("It is Paris's.", "Paris", "PASS"),
        ({"address": "1 Rue Cler\nParis"}, "Paris", "PASS"),
        ("I know it: **no**.", "no", "PASS"),
        ("It weighs 5kg.", "kg", "PASS"),
        ("首都是北京。", "北京", "PASS"),
        ("수도는 서울입니다.", "서울", "PASS"),
    ],
)
def test_a_reference_is_contained_only_as_whole_words(said, reference, label):
    assert result("contains", {}, answer(said, reference)).label == label
    assert result("contains", {"value": reference}, answer(said)).label == "PASS"
