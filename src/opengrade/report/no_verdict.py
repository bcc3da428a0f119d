"""What a report file holds when there is no run to report on."""

from html import escape

from opengrade.core.text import visible
from opengrade.report.markdown import escaped


def no_verdict(form: str, why: str) -> str:
    why = visible(why)
    if form == "markdown":
        return f"## ⚠️ opengrade: no verdict\n\n{escaped(why)}\n"
    if form == "junit":
        totals = 'name="opengrade" tests="1" failures="0" errors="1"'
        return (
            f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites {totals}><testsuite {totals}>'
            '<testcase classname="opengrade" name="no verdict">'
            f'<error message="{escape(why)}" type="no_verdict">{escape(why)}</error>'
            "</testcase></testsuite></testsuites>\n"
        )
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        "<title>No verdict · opengrade</title>"
        f'<h1>No verdict</h1><p style="white-space:pre-wrap">{escape(why)}</p></html>\n'
    )
