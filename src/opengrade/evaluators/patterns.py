"""Regular expressions from config, which are user data and so run under a time limit."""

from typing import Annotated

import regex
from pydantic import AfterValidator, Field

from opengrade.core.errors import ErrorType, ScoringError

TIME_LIMIT_SECONDS = 1.0
MAX_PATTERN_CHARS = 2000
MAX_REPEATS = 100_000


def checked_pattern(pattern: str) -> str:
    # The compiler unrolls counted repeats, so nested ones could exhaust memory before any match.
    if _unrolled_size(pattern) > MAX_REPEATS:
        raise ValueError(f"its counted repeats expand to more than {MAX_REPEATS:,} steps")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as problem:
        raise ValueError(f"not a regular expression: {problem}") from None
    return pattern


def _unrolled_size(pattern: str) -> int:
    sizes, last = [0], 0
    for token in regex.finditer(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d+)(?:,\d*)?\}|.", pattern):
        if token[0] == "(":
            sizes.append(0)
            continue
        if token[1]:
            last *= max(int(token[1]), 1)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
    return sum(sizes)


UserPattern = Annotated[
    str, Field(min_length=1, max_length=MAX_PATTERN_CHARS), AfterValidator(checked_pattern)
]


def matches(pattern: str, text: str, flags: int = 0) -> list[regex.Match[str]]:
    """Every match, or an ERROR for the item once the time limit has passed."""
    try:
        return list(regex.finditer(pattern, text, flags, timeout=TIME_LIMIT_SECONDS))
    except TimeoutError:
        message = f"the pattern ran for over {TIME_LIMIT_SECONDS:g} s; simplify its repeats"
        raise ScoringError(ErrorType.EVALUATOR_FAILED, message) from None
