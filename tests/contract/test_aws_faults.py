"""What AWS does and moto does not, played to the adapters."""

import pytest
from botocore.exceptions import ReadTimeoutError
from botocore.response import StreamingBody

from opengrade.core.errors import StorageError
from opengrade.core.ports import Row
from opengrade.hosts.aws.dynamodb import DynamoTable
from opengrade.hosts.aws.s3 import PART_BYTES, S3Blobs
from tests.support.aws import on_moto

pytestmark = on_moto

ROWS = [Row("p", f"{n:02}", b"0") for n in range(30)]


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr("opengrade.hosts.aws.dynamodb.random.uniform", lambda *_: 0)


@pytest.mark.usefixtures("no_waiting")
def test_writes_that_a_batch_leaves_undone_are_sent_again(dynamodb, monkeypatch):
    client, name = dynamodb
    write = client.batch_write_item

    def only_the_first(**request):
        first, *rest = request["RequestItems"][name]
        write(RequestItems={name: [first]})
        return {"UnprocessedItems": {name: rest} if rest else {}}

    monkeypatch.setattr(client, "batch_write_item", only_the_first)
    table = DynamoTable(client, name)
    table.put_many(ROWS)
    assert table.page("p") == ROWS


@pytest.mark.usefixtures("no_waiting")
def test_reads_that_a_batch_leaves_undone_are_sent_again(dynamodb, monkeypatch):
    client, name = dynamodb
    read, table = client.batch_get_item, DynamoTable(client, name)

    def only_the_first(**request):
        first, *rest = request["RequestItems"][name]["Keys"]
        reply = read(RequestItems={name: {"Keys": [first]}})
        return reply | {"UnprocessedKeys": {name: {"Keys": rest}} if rest else {}}

    table.put_many(ROWS)
    monkeypatch.setattr(client, "batch_get_item", only_the_first)
    assert table.get_many([row[:2] for row in ROWS]) == ROWS


@pytest.mark.usefixtures("no_waiting")
def test_endless_throttling_is_an_error(dynamodb, monkeypatch):
    client, name = dynamodb
    monkeypatch.setattr(
        client, "batch_write_item", lambda **request: {"UnprocessedItems": request["RequestItems"]}
    )
    with pytest.raises(StorageError, match="throttling"):
        DynamoTable(client, name).put_many(ROWS)


def test_a_write_whose_reply_was_lost_still_counts_as_won(dynamodb, monkeypatch):
    client, name = dynamodb
    put = client.put_item
    monkeypatch.setattr(client, "put_item", lambda **request: (put(**request), put(**request)))
    table = DynamoTable(client, name)
    assert table.put(Row("p", "s", b"1"))
    assert table.put(Row("p", "s", b"2", version=2))


def test_a_refusal_names_the_call(dynamodb):
    with pytest.raises(StorageError, match="DynamoDB refused GetItem: ResourceNotFoundException"):
        DynamoTable(dynamodb[0], "missing").get("p", "s")


def test_a_dropped_download_goes_on_where_it_stopped(s3, monkeypatch):
    blobs, data = S3Blobs(*s3), bytes(range(251)) * 4000
    blobs.put("a", [data])
    read, reads = StreamingBody.read, iter([True, False])

    def dropping(body, amt=None):
        if not next(reads, True):
            raise ReadTimeoutError(endpoint_url="")
        return read(body, amt)

    monkeypatch.setattr(StreamingBody, "read", dropping)
    with blobs.get("a") as stream:
        assert stream.read() == data


def test_a_failed_write_leaves_no_parts_behind(s3):
    client, name = s3

    def breaking():
        yield b"x" * PART_BYTES
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        S3Blobs(client, name).put("a", breaking())
    assert "Uploads" not in client.list_multipart_uploads(Bucket=name)
