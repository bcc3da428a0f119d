"""The route table. Importing a module declares its routes."""

from importlib import import_module

from opengrade.web.routing import ROUTES

for _module in (
    "service",
    "projects",
    "metrics",
    "datasets",
    "experiments",
    "runs",
    "reviews",
    "baselines",
    "schedules",
    "traces",
):
    import_module(f"{__name__}.{_module}")
for _module in ("signing_in", "overview", "runs", "starting", "metrics_sets", "traces"):
    import_module(f"opengrade.web.dashboard.{_module}")

__all__ = ["ROUTES"]
