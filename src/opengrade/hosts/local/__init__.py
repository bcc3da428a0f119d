"""The laptop and `opengrade serve`: SQLite, a folder and threads."""
