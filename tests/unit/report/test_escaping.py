"""Users' text stays text in Markdown, XML and the terminal."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from opengrade.core.text import visible
from opengrade.report.markdown import escaped
from tests.support.releases import items

HOSTILE = "<script>x</script> | [a](b) **c** [red]]]> \x1b[2J\x07\uffff\n# d"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@given(st.text(st.sampled_from("\\`*_[]()<>|~&#!-+=.:; \n\x1ba1"), min_size=1).filter(str.strip))
@example("1. a_b _c_ &amp; ![x](y) <http://a.example>")
@example("1.")
def test_markdown_shows_the_text_as_it_is(text):
    tokens = MARKDOWN.parse(escaped(text))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert {child.type for child in tokens[1].children} == {"text"}
    shown = "".join(child.content for child in tokens[1].children)
    assert shown.replace("\u200b", "") == " ".join(visible(text).split())


@pytest.mark.parametrize("text", ["@someone", "#12", "https://a.example", "www.a.example"])
def test_markdown_notifies_and_links_nobody(text):
    assert text not in MARKDOWN.renderInline(escaped(text))


def test_every_format_keeps_hostile_text_inert_and_ci_formats_leave_it_out(cli, write):
    rows = items([0, 1], topic=[HOSTILE[:55], "plain"])
    rows[0] |= {"input": f"SECRET {HOSTILE}", "actual_output": f"SECRET {HOSTILE}"}
    name = "<b>|[bold]*m*"
    metrics = write("metrics.json", json.dumps([{"name": name, "kind": "exact_match"}]))
    policy = write("policy.json", json.dumps({name: {"min": 1, "group_by": "topic"}}))
    cli("run", write("main.jsonl", items([1, 1])), "--metrics", metrics, "--name", name)
    given = ("--metrics", metrics, "--policy", policy, "--baseline", name)
    shown = cli("run", write("items.jsonl", rows), *given).out + cli("compare", "latest", name).out
    assert ("[red]" in shown, name in shown, set(shown) & {"\x1b", "\x07"}) == (True, True, set())

    for more in ((), ("--with-items",)):
        xml = cli("report", "latest", "--format", "junit", *more).out
        cases = [case.get("name") for case in ElementTree.fromstring(xml).iter("testcase")]
        assert (len(cases), cases[0]) == (3, f"{name} min")
        html = MARKDOWN.render(cli("report", "latest", "--format", "markdown", *more).out)
        assert not any(tag in html for tag in ("<script", "<a ", "<b>", "<strong", "<em", "\x1b"))
        assert ("SECRET" in xml, "SECRET" in html) == (bool(more), bool(more))


def test_junit_shows_an_inconclusive_gate_as_an_error(cli, write):
    cli("run", write("items.jsonl", items([1])), "--metric", "answer_relevance")
    suite = ElementTree.fromstring(cli("report", "latest", "--format", "junit").out)
    assert (suite.get("errors"), len(suite.findall(".//error"))) == ("1", 1)
