import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from opengrade.core.errors import StorageError
from opengrade.core.ports import MAX_BODY_BYTES, MAX_KEY_BYTES, PAGE_ROWS, Row, scan

PAST = 1_000_000


def sorts(rows):
    return [row.sort for row in rows]


def test_a_row_comes_back_as_written(table):
    row = Row("p/é", "s 1", '{"city":"Zürich"}'.encode(), expires_at=int(time.time()) + 3600)
    assert table.put(row)
    assert table.get("p/é", "s 1") == row
    assert table.page("p/é") == [row]
    assert table.get("p/é", "S 1") is None
    assert table.get("p", "s 1") is None


def test_a_write_needs_the_version_before_it(table):
    assert not table.put(Row("p", "s", b"0", version=2))
    assert table.put(Row("p", "s", b"1"))
    assert not table.put(Row("p", "s", b"2"))
    assert not table.put(Row("p", "s", b"3", version=3))
    assert table.put(Row("p", "s", b"4", version=2))
    assert not table.put(Row("p", "s", b"4", version=2))
    assert table.get("p", "s") == Row("p", "s", b"4", version=2)


@pytest.mark.parametrize("version", [1, 2])
def test_one_of_many_racing_writes_wins(table, version):
    if version == 2:
        table.put(Row("p", "s", b"null"))
    rows = [Row("p", "s", str(n).encode(), version) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        winners = list(itertools.compress(rows, pool.map(table.put, rows)))
    assert winners == [table.get("p", "s")]


def test_an_expired_row_is_absent_for_every_operation(table):
    table.put_many([Row("p", sort, b"0", expires_at=PAST) for sort in "abd"])
    table.put_many([Row("p", sort, b"0") for sort in "ce"])
    assert table.get("p", "a") is None
    assert sorts(table.page("p", limit=2)) == ["c", "e"]
    assert not table.put(Row("p", "a", b"1", version=2))
    assert table.put(Row("p", "a", b"1"))
    assert table.get("p", "a") == Row("p", "a", b"1")


def test_put_many_overwrites(table):
    table.put(Row("p", "a", b"0", expires_at=int(time.time()) + 3600))
    rows = [Row("p", "a", b"1", version=7), Row("q", "a", b"2")]
    table.put_many(rows)
    table.put_many([])
    assert [table.get("p", "a"), table.get("q", "a")] == rows


def test_pages_follow_utf8_order_for_any_prefix_and_cursor(table):
    keys = ["A", "a", "a%", "a/1", "a/2", "a/\U0010ffff!", "a0", "a_", "b", "\uffee", "😀"]
    table.put_many([Row("p", key, b"0") for key in keys] + [Row("pp", "a/3", b"0")])
    cursors = [None, "", "B", "a/", "a/1", "a/15", "a/" + "1" * 2000, "a0", "😀"]
    for prefix, after, reverse in itertools.product(["", "a/", "a_"], cursors, [False, True]):
        expected = [
            key
            for key in sorted(keys, key=str.encode, reverse=reverse)
            if key.startswith(prefix)
            and (after is None or (key < after if reverse else key > after))
        ]
        found = table.page("p", prefix, after=after, limit=4, reverse=reverse)
        assert sorts(found) == expected[:4], (prefix, after, reverse)


def test_scan_and_delete_pass_the_page_and_batch_sizes(table):
    keys = [f"{n:05}" for n in range(PAGE_ROWS + 30)]
    table.put_many([Row("p", key, b"0") for key in keys])
    assert sorts(scan(table, "p")) == keys
    table.delete("p", [*keys[1:], keys[1], "never written"])
    table.delete("p", [])
    assert sorts(scan(table, "p")) == keys[:1]


def test_a_page_is_full_even_when_its_rows_are_large(table):
    body = random.Random(0).randbytes(MAX_BODY_BYTES)  # Compression cannot shrink it.
    table.put_many([Row("p", str(n), body) for n in range(5)])
    assert [row.body for row in table.page("p", limit=4)] == [body] * 4


@pytest.mark.parametrize(
    "row",
    [
        Row("p", "s", b"0" * (MAX_BODY_BYTES + 1)),
        Row("p", "", b"0"),
        Row("", "s", b"0"),
        Row("p", "é" * (MAX_KEY_BYTES // 2 + 1), b"0"),
    ],
    ids=["large", "no sort", "no partition", "long key"],
)
def test_a_row_past_the_limits_is_refused_with_its_batch(table, row):
    with pytest.raises(StorageError):
        table.put(row)
    with pytest.raises(StorageError):
        table.put_many([Row("p", "sound", b"0"), row])
    assert table.page("p") == []


@pytest.mark.parametrize("key", ["", "x" * 5000], ids=["empty", "long"])
def test_a_key_that_cannot_be_stored_is_not_found(table, key):
    assert table.get("p", key) is None
    assert table.get(key, "s") is None
    assert table.page(key) == table.page("p", key) == []
    table.delete("p", [key])


def test_get_many_passes_the_batch_size_and_leaves_out_what_is_absent(table):
    rows = [Row(f"p{number % 3}", f"{number:03}", b"1") for number in range(130)]
    table.put_many([*rows, Row("p0", "expired", b"1", expires_at=1)])
    keys = [row[:2] for row in rows] * 2 + [("p0", "expired"), ("p0", "absent"), ("p0", "")]
    assert sorted(table.get_many(keys)) == sorted(rows)
