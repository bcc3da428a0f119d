"""Waiting for what another thread or process does."""

import os
import time
from contextlib import suppress
from pathlib import Path


def eventually(probe, seconds=120):
    """The first value of `probe()` that is true."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def files_in(root):
    """Each file's content, by its path. A lock, a journal or a folder may go meanwhile."""
    found = {}
    for folder, _, names in os.walk(root):
        for name in names:
            with suppress(FileNotFoundError):
                found[Path(folder, name)] = Path(folder, name).read_bytes()
    return found
