"""The `Table` port on DynamoDB."""

import random
import secrets
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from opengrade.core.ports import MAX_KEY_BYTES, PAGE_ROWS, Row, check_limits
from opengrade.hosts.aws.clients import AwsError, calling

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient


Attributes = dict[str, Any]

BATCH_READS, BATCH_WRITES = 100, 25
BATCH_ATTEMPTS = 10

# DynamoDB removes an expired item days late, so every condition and read checks the time itself.
_ABSENT = "attribute_not_exists(pk) OR expires_at <= :now"
_CURRENT = "#version = :previous AND (attribute_not_exists(expires_at) OR expires_at > :now)"


class DynamoTable:
    def __init__(self, client: "DynamoDBClient", name: str) -> None:
        self._client = client
        self._name = name

    @calling("DynamoDB")
    def get(self, partition: str, sort: str) -> Row | None:
        if not _storable(partition, sort):
            return None
        key = _key(partition, sort)
        item = self._client.get_item(TableName=self._name, Key=key, ConsistentRead=True).get("Item")
        return _row(item) if item and _live(item) else None

    @calling("DynamoDB")
    def get_many(self, keys: Sequence[tuple[str, str]]) -> list[Row]:
        wanted = [_key(*key) for key in dict.fromkeys(keys) if _storable(*key)]
        items: list[Attributes] = []

        def read(batch: list[Any]) -> list[Any]:
            request: Any = {self._name: {"Keys": batch, "ConsistentRead": True}}
            reply: Any = self._client.batch_get_item(RequestItems=request)
            items.extend(reply["Responses"].get(self._name, ()))
            return list(reply["UnprocessedKeys"].get(self._name, {}).get("Keys", ()))

        _in_batches(read, wanted, BATCH_READS)
        return [_row(item) for item in items if _live(item)]

    @calling("DynamoDB")
    def put(self, row: Row) -> bool:
        check_limits(row)
        # If the reply to a write is lost, boto3 sends it again. The mark lets it find itself.
        mark = {"S": secrets.token_urlsafe(9)}
        request: dict[str, Any] = {
            "ConditionExpression": f"{_ABSENT} OR mark = :mark",
            "ExpressionAttributeValues": {":now": _number(int(time.time())), ":mark": mark},
        }
        if row.version != 1:
            request["ConditionExpression"] = f"({_CURRENT}) OR mark = :mark"
            request["ExpressionAttributeNames"] = {"#version": "version"}
            request["ExpressionAttributeValues"][":previous"] = _number(row.version - 1)
        with suppress(self._client.exceptions.ConditionalCheckFailedException):
            self._client.put_item(TableName=self._name, Item=_item(row) | {"mark": mark}, **request)
            return True
        return False

    def put_many(self, rows: Sequence[Row]) -> None:
        for row in rows:
            check_limits(row)
        self._write([{"PutRequest": {"Item": _item(row)}} for row in rows])

    @calling("DynamoDB")
    def page(
        self,
        partition: str,
        prefix: str = "",
        *,
        after: str | None = None,
        limit: int = PAGE_ROWS,
        reverse: bool = False,
    ) -> list[Row]:
        if not _storable(partition, prefix or "any"):
            return []
        query: dict[str, Any] = {
            "KeyConditionExpression": "pk = :pk",
            "ExpressionAttributeValues": {":pk": {"S": partition}},
            "ScanIndexForward": not reverse,
        }
        if prefix:
            query["KeyConditionExpression"] += " AND begins_with(sk, :prefix)"
            query["ExpressionAttributeValues"][":prefix"] = {"S": prefix}
        # DynamoDB refuses a start key that the condition does not match, or that it cannot hold.
        if after and after.startswith(prefix):
            if _storable(after):
                query["ExclusiveStartKey"] = _key(partition, after)
        elif after is not None and (after > prefix) != reverse:
            return []
        rows: list[Row] = []
        while len(rows) < limit:
            found = self._client.query(
                TableName=self._name, ConsistentRead=True, Limit=limit - len(rows), **query
            )
            rows += (
                row
                for row in map(_row, filter(_live, found["Items"]))
                if after is None or (row.sort < after if reverse else row.sort > after)
            )
            if "LastEvaluatedKey" not in found:
                break
            query["ExclusiveStartKey"] = found["LastEvaluatedKey"]
        return rows

    def delete(self, partition: str, sorts: Sequence[str]) -> None:
        keys = (_key(partition, s) for s in dict.fromkeys(sorts) if _storable(partition, s))
        self._write([{"DeleteRequest": {"Key": key}} for key in keys])

    @calling("DynamoDB")
    def _write(self, requests: list[Any]) -> None:
        def write(batch: list[Any]) -> list[Any]:
            reply = self._client.batch_write_item(RequestItems={self._name: batch})
            return list(reply["UnprocessedItems"].get(self._name, ()))

        _in_batches(write, requests, BATCH_WRITES)


def _in_batches(send: Callable[[list[Any]], list[Any]], requests: list[Any], size: int) -> None:
    """A throttled batch succeeds, and `send` returns the requests that it left undone."""
    for start in range(0, len(requests), size):
        batch, stalls = requests[start : start + size], 0
        while left := send(batch):
            stalls = stalls + 1 if len(left) == len(batch) else 0
            if stalls == BATCH_ATTEMPTS:
                raise AwsError("DynamoDB kept throttling a batch of requests")
            time.sleep(random.uniform(0, min(0.05 * 2**stalls, 3)))
            batch = left


def _storable(*keys: str) -> bool:
    return all(0 < len(key.encode()) <= MAX_KEY_BYTES for key in keys)


def _number(value: int) -> Attributes:
    return {"N": str(value)}


def _key(partition: str, sort: str) -> Attributes:
    return {"pk": {"S": partition}, "sk": {"S": sort}}


def _item(row: Row) -> Attributes:
    # DynamoDB bills and throttles by the kilobyte.
    body = {"B": zlib.compress(row.body, 1)}
    item = _key(row.partition, row.sort) | {"body": body, "version": _number(row.version)}
    if row.expires_at is not None:
        item["expires_at"] = _number(row.expires_at)
    return item


def _live(item: Attributes) -> bool:
    return "expires_at" not in item or int(item["expires_at"]["N"]) > time.time()


def _row(item: Attributes) -> Row:
    expires_at = int(item["expires_at"]["N"]) if "expires_at" in item else None
    body = zlib.decompress(item["body"]["B"])
    return Row(item["pk"]["S"], item["sk"]["S"], body, int(item["version"]["N"]), expires_at)
