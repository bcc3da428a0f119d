"""Policies, summaries, comparisons and the verdict, as pure functions."""
