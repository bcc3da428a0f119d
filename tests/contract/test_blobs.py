import io
import random

import pytest

from opengrade.core.errors import NotFoundError, StorageError
from opengrade.hosts.aws.s3 import PART_BYTES


def read(blobs, key):
    with blobs.get(key) as stream:
        return stream.read()


def exists(blobs, key):
    try:
        blobs.get(key).close()
    except NotFoundError:
        return False
    return True


@pytest.mark.parametrize("size", [0, 10, PART_BYTES, PART_BYTES + 100_000])
def test_a_blob_comes_back_as_written(blobs, size):
    data = random.Random(size).randbytes(size)
    blobs.put("a/b.bin", (data[n : n + 65_536] for n in range(0, size, 65_536)))
    assert read(blobs, "a/b.bin") == data


def test_a_stream_gives_lines_and_seeks(blobs):
    blobs.put("a", [b"one\ntw", b"o\n", b"x" * 600_000, b"\nend"])
    with blobs.get("a") as stream:
        assert [line[:4] for line in stream] == [b"one\n", b"two\n", b"xxxx", b"end"]
        stream.seek(4)
        assert (stream.read(3), stream.tell()) == (b"two", 7)
        stream.seek(-3, io.SEEK_END)
        assert stream.read() == b"end"


def test_a_folder_of_blobs_is_not_a_blob(blobs):
    blobs.put("a/b", [b"1"])
    assert [exists(blobs, key) for key in ("a", "a/b", "a/b/c", "z")] == [False, True, False, False]


@pytest.mark.parametrize("size", [10, PART_BYTES + 1])
def test_a_failed_write_leaves_what_was_there(blobs, size):
    def breaking():
        yield b"x" * size
        raise ZeroDivisionError

    blobs.put("old", [b"kept"])
    for key in ("old", "new"):
        with pytest.raises(ZeroDivisionError):
            blobs.put(key, breaking())
    assert read(blobs, "old") == b"kept"
    assert not exists(blobs, "new")
    blobs.put("old", [b"replaced"])
    assert read(blobs, "old") == b"replaced"


def test_delete_takes_a_key_or_a_folder_and_spares_its_neighbours(blobs):
    keys = ["p/1/a", "p/1/b/c", "p/10/a", "p/1.json", "q"]
    for key in keys:
        blobs.put(key, [b"1"])
    for prefix in ("p/1", "q", "never/written"):
        blobs.delete(prefix)
    assert [key for key in keys if exists(blobs, key)] == ["p/10/a", "p/1.json"]


@pytest.mark.parametrize("key", ["", "/a", "a/", "a//b", "../a", "a/../b", "a b"])
def test_a_key_cannot_leave_its_folder(blobs, key):
    for operation in (blobs.get, blobs.delete, lambda key: blobs.put(key, [b"1"])):
        with pytest.raises(StorageError):
            operation(key)
