"""The HTML of the report and of the dashboard: one set of templates, one style, one script."""

import hashlib
from base64 import b64encode
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from opengrade.core.encoding import text_of
from opengrade.core.text import clipped, visible
from opengrade.gate.columns import LABEL_OF
from opengrade.report import item_view, wording
from opengrade.report.charts import reach, span
from opengrade.runs.results import shown_question
from opengrade.shipped import __version__

_FILTERS = ("counted", "figure", "interval", "percent", "remarks", "signed", "spent")


@dataclass(frozen=True)
class Links:
    """Where a run's items are: on pages below `base`, or without one, in this very file."""

    base: str | None = None
    baseline: str | None = None

    def item(self, position: str, baseline_position: str | None = None) -> str:
        if self.base is None:
            return f"#item={position}"
        paired = self.baseline and baseline_position
        query = urlencode({"baseline": self.baseline, "at": baseline_position}) if paired else ""
        return f"{self.base}/items/{position}{'?' * bool(query)}{query}"

    def listing(self, **wanted: object) -> str:
        query = urlencode({key: value for key, value in wanted.items() if value})
        return f"#items&{query}" if self.base is None else f"{self.base}/items?{query}"


def render(template: str, /, **context: Any) -> str:
    return environment().get_template(template).render(**context)


@cache
def content_policy() -> str:
    """Our own style and script, by their hashes, and nothing from any other host."""
    style, script = (_hash(_asset(name)) for name in ("style.css", "script.js"))
    return (
        f"default-src 'none'; style-src {style}; script-src {script}; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
        auto_reload=False,
    )
    made.filters |= {name: getattr(wording, name) for name in _FILTERS}
    made.filters |= {
        "clipped": clipped,
        "text": text_of,
        "moment": _moment,
        "question": shown_question,
    }
    made.globals |= {
        "wording": wording,
        "reach_of": reach,
        "span_of": span,
        "item_view": item_view,
        "label_of": LABEL_OF,
        "version": __version__,
        "content_policy": content_policy(),
        "style": Markup(_asset("style.css")),
        "script": Markup(_asset("script.js")),
    }
    return made


def _shown(value: Any) -> Any:
    return visible(value) if type(value) is str else "" if value is None else value


def _moment(when: datetime) -> Markup:
    """The script turns it into the reader's own time."""
    return Markup('<time datetime="{}">{}</time>').format(
        when.isoformat(), f"{when:%Y-%m-%d %H:%M} UTC"
    )


def _asset(name: str) -> str:
    """Returns the style or the script, followed by its part for labelling."""
    parts = name, f"labelling.{name.rpartition('.')[2]}"
    return "".join((files(__package__) / "templates" / each).read_text("utf-8") for each in parts)


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
