"""JSON as rows. Numbers stay decimal until it is known what they are for."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from aiotb.reading.metric_files.text import (
    Fault,
    Lines,
    Row,
    distinct,
    is_too_long,
    trimmed,
    why_unreadable,
)

NOT_FINITE = r"[+-]?(?:nan(?:\(\w*+\))?|inf(?:inity)?)"  # as printf spells them

_STRING_OR_BARE_WORD = re.compile(rf'"(?:[^"\\]|\\.)*+"?|({NOT_FINITE})', re.IGNORECASE | re.ASCII)
_TRAINER_ROWS = "log_history"
_DOCUMENT = re.compile(rf'\[\s*(\{{|\]?\Z)|\{{(\Z|\s*"\w+":\s*\[\Z|.*"{_TRAINER_ROWS}"\s*:)')
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*+")
_NOT_AN_OBJECT = 'it is not an object such as {"step": 1, "loss": 0.5}'


def begins_document(line: str) -> bool:
    """Whether a trimmed line opens an array, an indented object or the Trainer's state."""
    return _DOCUMENT.match(line) is not None


def of_line(number: int, line: str) -> Iterator[Row | Fault]:
    """The row that one line of JSON Lines holds, if it holds anything."""
    reason = why_unreadable(line)
    line = trimmed(line)
    if reason is not None:
        yield Fault(number, reason)
    elif line:
        try:
            yield _row(number, _decoded(line.removesuffix(",")))
        except (ValueError, ArithmeticError, RecursionError) as error:
            yield Fault(number, explained(error))


def of_document(lines: Lines) -> Iterator[Row | Fault]:
    """The objects in the array or the indented object that the latest of the lines opens.

    They are decoded one by one, so that a file which breaks off still gives those before the break.
    """
    number = lines.number
    text = "".join(_document_lines(lines))
    start = end = 0
    while True:
        between = _BETWEEN_VALUES.match(text, end)
        assert between is not None
        number += text.count("\n", start, between.end())
        start = between.end()
        if start == len(text):
            return
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, ArithmeticError, RecursionError) as error:
            number += text.count("\n", start, getattr(error, "pos", start))
            yield Fault(number, f"{explained(error)}, so it is read no further")
            return
        yield from (_row(number, each) for each in _unwrapped(value))


def _document_lines(lines: Lines) -> Iterator[str]:
    """A document's lines. It ends at its unindented bracket, since JSON Lines may follow it."""
    first = trimmed(lines.latest)
    closing = "]" if first.startswith("[") else "}"
    is_last = first.endswith(closing) and first.count("[") == first.count("]")
    line = lines.latest
    while line:
        if is_too_long(line):
            yield lines.rest()
            return
        yield line
        if is_last or line.rstrip().removesuffix(",") == closing:
            return
        line = next(lines, "")


def _unwrapped(value: Any) -> list[Any]:
    """The rows within the Trainer's state or within {"data": [...]}; otherwise the value alone."""
    if isinstance(value, dict):
        inner = next(iter(value.values())) if len(value) == 1 else value.get(_TRAINER_ROWS)
        if isinstance(inner, list):
            return inner
    return [value]


def _row(number: int, value: Any) -> Row | Fault:
    return Row(number, value) if isinstance(value, dict) else Fault(number, _NOT_AN_OBJECT)


def _decoded(line: str) -> Any:
    """A C program prints nan and inf, which JSON lacks. They get quotes for a second try."""
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        quoted = _STRING_OR_BARE_WORD.sub(lambda m: f'"{m[1]}"' if m[1] else m[0], line)
        try:
            return _DECODER.decode(quoted)
        except json.JSONDecodeError:
            raise error from None


def explained(error: Exception) -> str:
    match error:
        case json.JSONDecodeError():
            return f"it is not JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        case RecursionError():
            return "it is nested too deeply"
        case ArithmeticError():
            return "a number's exponent is too large"
    return str(error)


_DECODER = json.JSONDecoder(
    parse_float=Decimal, parse_int=Decimal, parse_constant=Decimal, object_pairs_hook=distinct
)
