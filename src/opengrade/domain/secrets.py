"""Keeps the environment's secrets out of messages that are printed or stored."""

import os
import re
from urllib.parse import quote

SHORTEST_SECRET = 6

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|KEYS|PAT|DSN)$|(^|_)(TOKEN|SECRET|CONNECTION_STRING|ACCESS_KEY)(_|$)"
    r"|PASS(WORD|WD|PHRASE)|_(PASS|PWD)$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_KEY_LIKE = re.compile(r"\b(sk-|AIza)[\w*.-]{6,}|(?<=[?&]key=)[^&\s'\"]+|(?<=Bearer )[^\s'\"]+")


def masked(text: str, *more: str) -> str:
    """Returns the text with `***` for each secret: those given, and those of the environment."""
    secrets = {*more, *_URL_PASSWORD.findall(text)}
    for name, value in os.environ.items():
        secrets.update(_URL_PASSWORD.findall(value))
        if _SECRET_NAME.search(name):
            secrets.add(value.strip())
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            # An exception often quotes it as part of a URL or of a repr.
            for form in (secret, quote(secret, safe="", errors="replace"), repr(secret)[1:-1]):
                text = text.replace(form, "***")
    return _KEY_LIKE.sub("***", text)
