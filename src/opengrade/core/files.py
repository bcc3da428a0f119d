"""Writes a file whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a draft, which takes the path's place unless the block raises."""
    draft = path.with_name(f".~{secrets.token_hex(8)}")
    try:
        with draft.open("w+b", buffering=1 << 18) as stream:
            yield stream
        draft.replace(path)  # Windows moves no file that is open.
    finally:
        draft.unlink(missing_ok=True)
