"""Constructors for results."""

from opengrade.core.result import error, fail_min, pass_, scored, skip

__all__ = ["error", "fail_min", "pass_", "scored", "skip"]
