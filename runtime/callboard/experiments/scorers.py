"""The built-in scorers, which compare an answer with a target. They do no I/O.

Each takes a target and returns a function that checks an answer. It raises ValueError for a target
that it cannot use, so a dataset can be checked before any trial runs. If the target is a list, an
answer may match any item.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from callboard_actors.execution.serialization import text_of

AnswerCheck = Callable[[Any], bool]

_NUMBER = re.compile(
    r"(?:(?<![\w)])[-+])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?",
    re.IGNORECASE,
)
_TOLERANCE = 1e-6


def exact(target: Any) -> AnswerCheck:
    text = text_of(target).strip()
    return lambda answer: answer == target or text_of(answer).strip() == text


def contains(target: Any) -> AnswerCheck:
    text = text_of(target).strip().casefold()
    return lambda answer: text in text_of(answer).casefold()


def regex(target: Any) -> AnswerCheck:
    try:
        pattern = re.compile(text_of(target))
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return lambda answer: pattern.search(text_of(answer)) is not None


def number(target: Any) -> AnswerCheck:
    """Compare the last number in the answer with the target."""
    text = _with_hyphens(target).strip()
    if "," in text and "." not in text:
        raise ValueError("its comma could mark decimals or thousands. Write it as 1234.5")
    if not _NUMBER.fullmatch(text):
        raise ValueError("it is not a number. Write it as 1234.5")
    wanted = _value(text)

    def check(answer: Any) -> bool:
        found = _NUMBER.findall(_with_hyphens(answer))
        tolerance = 0 if wanted.is_integer() else _TOLERANCE
        return bool(found) and math.isclose(_value(found[-1]), wanted, rel_tol=tolerance)

    return check


BUILT_IN = {scorer.__name__: scorer for scorer in (exact, contains, regex, number)}


def check_for(scorer: str, target: Any) -> AnswerCheck:
    if target in (None, "", []):
        raise ValueError("it is missing. Fill it in, or delete the row")
    checks = [BUILT_IN[scorer](one) for one in (target if isinstance(target, list) else [target])]
    return lambda answer: answer == target or any(check(answer) for check in checks)


def _with_hyphens(value: Any) -> str:
    return text_of(value).replace("\N{MINUS SIGN}", "-")


def _value(text: str) -> float:
    return float(text.replace(",", ""))
