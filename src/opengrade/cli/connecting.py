"""Opens what a command works on, and only then loads the engine."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opengrade.project import Project
    from opengrade.sdk.client import RemoteProject


def open_project() -> "Project":
    from opengrade.sdk.connect import connect

    return connect("cli")


def remote() -> "RemoteProject":
    from opengrade.sdk.connect import connect_server

    return connect_server()
