"""How values become JSON, text and hashes."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

Json = dict[str, Any]

_ODD = re.compile("[\x00\ud800-\udfff]")

to_json: Callable[[Any], bytes] = msgspec.json.Encoder().encode
from_json: Callable[[bytes | str], Any] = msgspec.json.Decoder().decode
_canonical = msgspec.json.Encoder(order="sorted").encode


def digest(value: Any) -> str:
    """SHA-256 of the value's canonical JSON."""
    return hashlib.sha256(_canonical(value)).hexdigest()


def text_of(value: Any) -> str:
    """A string as it is; anything else as JSON, accents intact."""
    if isinstance(value, str):
        return value
    return msgspec.json.format(to_json(value), indent=0).decode()


def clean_text(text: str) -> str:
    """Replace NULs and lone surrogates, which UTF-8 and many stores cannot hold."""
    return _ODD.sub("\ufffd", text)


def plain(value: Any) -> Any:
    """Any Python value as storable JSON data. NaN and infinity become null."""
    return from_json(to_json(cleaned(value)))


def cleaned(value: Any) -> Any:
    """Any Python value as built-in data, with `clean_text` applied throughout."""
    if isinstance(value, str):
        return clean_text(str.__str__(value))
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {clean_text(str(key)): cleaned(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(member) for member in value]
    if isinstance(value, set | frozenset):
        return sorted(map(cleaned, value), key=text_of)
    return cleaned(msgspec.to_builtins(value, enc_hook=_foreign))


def _foreign(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    return str(value)


def without_texts(value: Any, unwanted: Callable[[str, str], object]) -> Any:
    """Returns a JSON value less the members, at any depth, whose key and text are `unwanted`."""
    if isinstance(value, list):
        return [without_texts(each, unwanted) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_texts(each, unwanted)
        for key, each in value.items()
        if not (isinstance(each, str) and unwanted(key, each))
    }
