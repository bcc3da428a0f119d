"""A span as far as scoring needs it, and the tree that a trace's spans make."""

from collections.abc import Callable, Iterable

import msgspec

from opengrade.core.encoding import Json
from opengrade.live.attributes import KIND, translated, without_text


class Span(msgspec.Struct, frozen=True):
    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    # Nanoseconds since the epoch.
    start: int = 0
    end: int = 0
    attributes: Json = {}
    # None unless it failed.
    error: str | None = None
    dropped_attributes: int = 0
    # Its parent is in another service, which may never report here.
    remote_parent: bool = False
    # The instrumentor that recorded it.
    scope: str = ""

    @property
    def kind(self) -> str:
        return str(self.attributes.get(KIND, "")).upper()

    def without_text(self) -> "Span":
        error = None if self.error is None else ""
        attributes = without_text(translated(self.attributes))
        return msgspec.structs.replace(self, name="", error=error, attributes=attributes)


class Tree:
    """The same whatever the order in which spans came, and however often."""

    def __init__(self, spans: Iterable[Span]) -> None:
        latest = {
            span.id: msgspec.structs.replace(span, attributes=translated(span.attributes))
            for span in sorted(spans, key=lambda span: span.end)
        }
        self.by_id = latest
        self.spans = sorted(latest.values(), key=lambda span: (span.start, span.id))
        children: dict[str, list[Span]] = {}
        for span in self.spans:
            children.setdefault(span.parent_id, []).append(span)
        # Parents come before their children. A span in a loop of parents becomes a root.
        self._walk: list[tuple[Span, str | None]] = []
        seen: set[str] = set()
        for top in sorted(self.spans, key=lambda span: span.parent_id in latest):
            waiting: list[tuple[Span, str | None]] = [(top, None)]
            while waiting:
                span, parent = waiting.pop()
                if span.id not in seen:
                    seen.add(span.id)
                    self._walk.append((span, parent))
                    waiting += [(child, span.id) for child in children.get(span.id, ())]

    @property
    def has_root(self) -> bool:
        """A root ends last, so until it is here the application may still be working."""
        return any(not span.parent_id or span.remote_parent for span in self.spans)

    def within(self, wanted: Callable[[Span], object]) -> set[str]:
        """The ids of the wanted spans, and of all below them."""
        found: set[str] = set()
        for span, parent in self._walk:
            if parent in found or wanted(span):
                found.add(span.id)
        return found

    def outermost(self, wanted: Callable[[Span], object]) -> list[Span]:
        """The wanted spans that have no wanted span above them, in order of their start."""
        inside = self.within(wanted)
        tops = {
            span.id for span, parent in self._walk if span.id in inside and parent not in inside
        }
        return [span for span in self.spans if span.id in tops]

    def innermost(self, wanted: Callable[[Span], object]) -> list[Span]:
        """The wanted spans that have no wanted span below them, in order of their start."""
        above: set[str | None] = set()
        for span, parent in reversed(self._walk):
            if span.id in above or wanted(span):
                above.add(parent)
        return [span for span in self.spans if span.id not in above and wanted(span)]


def by_trace(spans: Iterable[Span]) -> dict[str, list[Span]]:
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return traces
