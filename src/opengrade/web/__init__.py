"""HTTP: one route table, served by Lambda and by `opengrade serve`."""

from importlib import import_module

# Importing a module declares its routes.
for _module in ("routes", "otlp"):
    import_module(f"{__name__}.{_module}")
for _module in (
    "signing_in",
    "overview",
    "runs",
    "items",
    "labels",
    "starting",
    "datasets",
    "metrics_sets",
    "traces",
):
    import_module(f"{__name__}.dashboard.{_module}")
