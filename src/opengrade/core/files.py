"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from opengrade.core.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a draft, which takes the path's place unless the block raises."""
    draft = path.with_name(f".~{os.urandom(8).hex()}")
    try:
        with draft.open("w+b", buffering=1 << 18) as stream:
            yield stream
        draft.replace(path)  # Windows moves no file that is open.
    finally:
        draft.unlink(missing_ok=True)


def writing(path: Path) -> AbstractContextManager[BinaryIO]:
    """As `replacing`, for a path that a user gave, which may be a link or /dev/stdout."""
    check_writable(path)
    return path.open("wb") if path.exists() and not path.is_file() else replacing(path.resolve())


def check_writable(path: Path) -> None:
    """Checks before the work, so that a slip in a path costs no judge call."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as problem:
        raise InputError(f"cannot write {path}: {problem.strerror}") from None
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it is a folder, or is read-only")


def check_absent(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError(f"{path} exists; pass --force to replace it")
