"""`opengrade serve`: its API, dashboard and OTLP endpoint, and the SDK's tracing into it."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.breadth import two_runs
from benchmarks.judge import variables_for
from benchmarks.measure import OPENGRADE, environment, measure
from tests.support.stub_judge import StubJudge

_PAGES = (
    "/api/v1/runs/{run}",
    "/api/v1/runs/{run}/results",
    "/api/v1/runs/{run}/results?after={late}",
    "/api/v1/runs/{run}/results?label=FAIL&metric=latency",
    "/api/v1/runs/{run}/items",
    "/api/v1/runs/{run}/items/{late}",
    "/projects/default",
    "/runs/{run}?baseline=main",
    "/runs/{run}?baseline=main&group_by=team",
    "/runs/{run}/items?baseline=main&label=FAIL",
    "/runs/{run}/items?baseline=main&change=worse&page=999999",
    "/runs/{run}/items?baseline=main&text=nowhere",
    "/runs/{run}/items/{late}?baseline=main",
    "/projects/default/start",
    "/projects/default/baselines",
    "/projects/default/datasets",
    "/projects/default/datasets/{dataset}?page=999999",
)
_LABELLING_PAGES = (
    "/runs/{run}/queue?mode=look",
    "/runs/{run}/queue?mode=audit",
    "/runs/{run}/items?flaky=true",
    "/runs/{run}/items?labelled=any",
    "/runs/{run}/items/0-0",
)
_TRACED = """
import sys, time, opengrade
documents = [{"id": f"d{n}", "text": "A passage. " * 50} for n in range(5)]

@opengrade.trace
def answer(question):
    opengrade.set_retrieval_documents(documents)
    return "An answer."

answer("Is it warm?")
calls, own, whole = int(sys.argv[1]), time.thread_time(), time.process_time()
for _ in range(calls):
    answer("A question?")
own = time.thread_time() - own
opengrade.flush_traces()
print(1e6 * own / calls, 1e6 * (time.process_time() - whole) / calls)
"""


def server(bench: Bench) -> Iterator[Row]:
    """A request's first time, with the work that it starts, and then the quickest of three."""
    for items in map(bench.size, (100, 100_000)):
        folder = bench.fresh("server")
        two_runs(folder, items)
        with serving(folder) as http:
            run = http.get("/api/v1/projects/default/run?reference=next").json()
            late = f"{run['shards'] - 1}-{(items - 1) % 1000 // 2}"
            for page in _PAGES:
                path = page.format(run=run["id"], late=late, dataset=run["dataset_id"])
                yield _page(http, items, page, path)
    with serving(bench.fresh("server")) as http:
        for traces in map(bench.size, (2, 500)):
            as_json, as_protobuf = [], []
            for turn in range(0, 6, 2):
                as_json.append(_ms(http, "POST", "/v1/traces", json=_export(traces, turn)))
                as_protobuf.append(_ms(http, "POST", "/v1/traces", **_protobuf(traces, turn + 1)))
            yield _row(traces, "OTLP export in JSON, two spans an item", as_json[0], as_json)
            work = "OTLP export in protobuf, two spans an item"
            yield _row(traces, work, as_protobuf[0], as_protobuf)


def labelling(bench: Bench) -> Iterator[Row]:
    """As `server`, on rows in four trials, with a label and a judge for one item in twenty."""
    for rows in map(bench.size, (100, 100_000)):
        folder = bench.fresh("labelling")
        sets.write(folder / "trials.jsonl", _trials(rows))
        with StubJudge() as judge:
            command = "run trials.jsonl --metric contains --metric groundedness"
            measure([*OPENGRADE, *command.split()], folder, variables_for(judge), exits=(1, 2))
        measure([*OPENGRADE, "label", "latest", "0@trial=0", "groundedness", "fail"], folder)
        with serving(folder) as http:
            run = http.get("/api/v1/projects/default/run?reference=latest").json()
            for page in _LABELLING_PAGES:
                yield _page(http, rows, page, page.format(run=run["id"]))


def _trials(rows: int) -> Iterator[sets.Json]:
    for row in range(rows):
        item, trial = divmod(row, 4)
        answer = "It is shut." if row % 9 == 1 else "It is open."
        fields = {"input": f"Is shop {item} open?", "reference": "open", "answer": answer}
        documents = {"contexts": ["It is open."]} if item % 20 == 0 else {}
        yield {"id": item, "trial": trial} | fields | documents


def sdk(bench: Bench) -> Iterator[Row]:
    """The CPU of one call under `@opengrade.trace`, with five documents of 550 characters."""
    folder = bench.fresh("sdk")
    with serving(folder) as http:
        for work, variables in {
            "no server": {},
            "sent": {"OPENGRADE_URL": str(http.base_url)},
        }.items():
            took = measure([sys.executable, "-c", _TRACED, bench.size(2000)], folder, variables)
            own, whole = map(float, took.output.split())
            yield {
                "work": work,
                "µs in the call": own,
                "µs with the export": whole,
                "load": took.load,
            }


@contextmanager
def serving(folder: Path, variables: Mapping[str, str] = {}) -> Iterator[httpx.Client]:
    command = [*OPENGRADE, "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, env=environment(folder, variables), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
                yield http
        finally:
            process.terminate()


def _page(http: httpx.Client, items: int, page: str, path: str) -> Row:
    began, waiting_at = time.perf_counter(), path
    # A first request may leave work to the background, and show its progress.
    while 'progress" data-live' in (shown := http.get(waiting_at, follow_redirects=True)).text:
        waiting_at = str(shown.url)
        time.sleep(0.2)
    first = 1000 * (time.perf_counter() - began)
    return _row(items, page, first, [_ms(http, "GET", path) for _ in range(3)])


def _ms(http: httpx.Client, method: str, path: str, **content: Any) -> float:
    request = http.build_request(method, path, **content)
    began = time.perf_counter()
    http.send(request, follow_redirects=True).raise_for_status()
    return 1000 * (time.perf_counter() - began)


def _row(items: int, work: str, first: float, times: list[float]) -> Row:
    figures = {"first ms": first, "ms": min(times), "load": os.getloadavg()[0]}
    return {"items": items, "work": work} | figures


def _export(traces: int, turn: int) -> sets.Json:
    """Traces that the server has not seen: each is a question, and the retrieval within it."""
    spans, now = [], time.time_ns()
    for number, item in enumerate(sets.tickets(traces)):
        asked = {"input.value": item["input"], "output.value": item["actual_output"]}
        found = {
            f"retrieval.documents.{rank}.document.content": text
            for rank, text in enumerate(item["contexts"])
        }
        for kind, ids, attributes in (
            ("CHAIN", {"spanId": "1" * 16}, asked),
            ("RETRIEVER", {"spanId": "2" * 16, "parentSpanId": "1" * 16}, found),
        ):
            attributes["openinference.span.kind"] = kind
            spans.append(
                {
                    "traceId": f"{traces:08x}{turn:08x}{number:016x}",
                    **ids,
                    "name": kind,
                    "startTimeUnixNano": str(now - 10**9),
                    "endTimeUnixNano": str(now),
                    "attributes": [
                        {"key": key, "value": {"stringValue": text}}
                        for key, text in attributes.items()
                    ],
                }
            )
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def _protobuf(traces: int, turn: int) -> dict[str, Any]:
    export = _export(traces, turn)
    message = ParseDict(export, ExportTraceServiceRequest())
    # OTLP's JSON has ids in hex, which protobuf's own reader has just taken for base64.
    given = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for span, plain in zip(message.resource_spans[0].scope_spans[0].spans, given, strict=True):
        span.trace_id, span.span_id, span.parent_span_id = (
            bytes.fromhex(plain.get(key, "")) for key in ("traceId", "spanId", "parentSpanId")
        )
    return {
        "content": message.SerializeToString(),
        "headers": {"Content-Type": "application/x-protobuf"},
    }
