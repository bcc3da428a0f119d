"""HTTP: one route table, served by Lambda and by `opengrade serve`."""

from importlib import import_module
from pkgutil import iter_modules

from opengrade.web import dashboard, otlp, routes  # noqa: F401 (a module declares its routes)

for _page in iter_modules(dashboard.__path__):
    import_module(f"{dashboard.__name__}.{_page.name}")
