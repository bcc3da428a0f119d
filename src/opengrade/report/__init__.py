"""Writes runs as Markdown, JUnit XML and HTML. No figure is worked out here."""
