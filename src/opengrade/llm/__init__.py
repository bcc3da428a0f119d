"""Typed model calls: the client, steps, parsing, repair, cache and budget."""
