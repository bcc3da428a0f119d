"""The application under test: how one question is put to it, and what its failures mean."""
