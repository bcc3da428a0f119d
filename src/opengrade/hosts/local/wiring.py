"""The laptop: SQLite, a folder and threads, all under `OPENGRADE_HOME`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from opengrade.core.errors import StorageError
from opengrade.core.workspace import Runtime
from opengrade.hosts.local.folder import FolderBlobs
from opengrade.hosts.local.launcher import ThreadLauncher, execute
from opengrade.hosts.local.sqlite import SqliteTable
from opengrade.hosts.local.uploads import SignedUploads
from opengrade.hosts.runtime import build_runtime
from opengrade.hosts.settings import Settings, load_settings
from opengrade.jobs import run_job


def laptop(settings: Settings, *, server: bool = False) -> Runtime:
    """With no server to leave them to, jobs run at once, in the caller."""
    home = prepare_home(settings.opengrade_home)
    launcher = ThreadLauncher(
        home / "locks", lambda each: execute(runtime, each), lambda job, _: run_job(runtime, job)
    )
    runtime: Runtime = build_runtime(
        settings,
        server=server,
        table=SqliteTable(home / "opengrade.db"),
        blobs=FolderBlobs(home / "blobs"),
        launcher=launcher,
    )
    return runtime


def local_runtime() -> Runtime:
    return laptop(load_settings())


@contextmanager
def server(settings: Settings) -> Iterator[tuple[Runtime, Callable[[str, Iterable[bytes]], None]]]:
    """The laptop, with a worker for jobs, timers for schedules, and a receiver of uploads."""
    from opengrade.hosts.local.queue import TableQueue
    from opengrade.hosts.local.timers import TableScheduler

    base = laptop(settings, server=True)
    locks, admin = settings.opengrade_home.absolute() / "locks", settings.opengrade_admin_token
    queue = TableQueue(base.table, locks / "jobs.lock", lambda job: run_job(runtime, job))
    launcher = ThreadLauncher(locks, lambda each: execute(runtime, each), queue.submit)
    scheduler, uploads = TableScheduler(base.table, launcher), SignedUploads(base.blobs)
    runtime: Runtime = replace(
        base,
        launcher=launcher,
        scheduler=scheduler,
        uploads=uploads,
        admin_token=admin.get_secret_value if admin else None,
    )
    with queue, scheduler:
        yield runtime, uploads.receive


def prepare_home(home: Path) -> Path:
    home = home.absolute()
    try:
        if not home.exists() or not any(home.iterdir()):
            # It holds users' text, so it is private, and stays out of version control.
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (home / ".gitignore").write_text("*\n")
        (home / "locks").mkdir(exist_ok=True)
    except OSError as problem:
        raise StorageError(
            f"cannot write to {home}: {problem.strerror}. Set OPENGRADE_HOME to a folder that you "
            "can write to."
        ) from None
    return home
