import gzip
import json
import zlib
from base64 import b64encode

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from opengrade.core.errors import InputError
from opengrade.live import otlp
from tests.support.otlp import TRACE, export, said, span

SPAN = span(171, "LLM", said() | {"llm.token_count.total": 42, "http.request.header.cookie": "c"})


def read(*spans):
    return otlp.read_json(json.dumps(export(spans)).encode())


def in_base64(given):
    ids = ("traceId", "spanId", "parentSpanId")
    return given | {key: b64encode(bytes.fromhex(given[key])).decode() for key in ids}


def protobuf(*spans):
    request = export([in_base64(each) for each in spans])
    return ParseDict(request, ExportTraceServiceRequest()).SerializeToString()


def test_every_spelling_of_a_span_is_the_same_span():
    (plain,) = read(SPAN).spans
    assert (plain.trace_id, plain.id) == (TRACE, "00000000000000ab")
    assert plain.attributes["llm.token_count.total"] == 42
    assert "http.request.header.cookie" not in plain.attributes
    upper = SPAN | {"traceId": TRACE.upper(), "spanId": SPAN["spanId"].upper()}
    assert read(upper, in_base64(SPAN)).spans == [plain, plain]
    for pack in (gzip.compress, zlib.compress):
        assert otlp.read_protobuf(otlp.expanded(pack(protobuf(SPAN)))).spans == [plain]


@pytest.mark.parametrize(
    "bad",
    [
        SPAN | {"traceId": "0" * 32},
        SPAN | {"traceId": "z" * 32},
        SPAN | {"spanId": ""},
        SPAN | {"startTimeUnixNano": "private words"},
        SPAN | {"attributes": [7]},
        "a span",
    ],
)
def test_a_bad_span_is_rejected_alone(bad):
    batch = read(bad, SPAN)
    assert (len(batch.spans), batch.rejected) == (1, 1)
    assert batch.cause
    assert "private" not in batch.cause


def test_files_in_every_layout():
    one = json.dumps(export([SPAN]), indent=1)
    for text in (f"[{one},{one}]", f"\ufeff{one}\r\n\r\n{one}\n"):
        assert len(otlp.from_file(text.encode()).spans) == 2
        assert len(otlp.from_file(gzip.compress(text.encode())).spans) == 2
    assert otlp.from_file(protobuf(SPAN)).spans == read(SPAN).spans
    with pytest.raises(InputError, match="resourceSpans"):
        otlp.from_file(b'{"input": "A dataset, not a trace"}')


def test_input_past_a_limit_is_refused():
    with pytest.raises(otlp.TooLargeError, match="16 MB"):
        otlp.expanded(gzip.compress(bytes(2**24), 1) * 60)
    with pytest.raises(otlp.TooLargeError, match="10,000 spans"):
        read(*[{}] * 10_001)
    with pytest.raises(InputError, match="nested too deeply"):
        otlp.read_json(b"[" * 1_000_000)
    deep = {"stringValue": "x"}
    for _ in range(70):
        deep = {"arrayValue": {"values": [deep]}}
    assert read(SPAN | {"attributes": [{"key": "input.value", "value": deep}]}).rejected == 1
