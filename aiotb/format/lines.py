"""Burn's plain-text entries: `0.5`, or `0.5,32` for a mean over 32 items, one to a line."""

import re
from typing import NamedTuple

import numpy as np

from aiotb.format.points import Array

_ENTRY = re.compile(
    r"([+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|nan))(?:\s*,\s*(\d{1,19}|final))?",
    re.ASCII | re.IGNORECASE,
)


class Entry(NamedTuple):
    value: float
    weight: int | None  # None for `0.85,final`, which stands for the whole epoch


def encode(values: Array, counts: Array) -> bytes:
    lines = (
        np.format_float_positional(value, trim="-") + ("" if count == 1 else f",{count}")
        for value, count in zip(values.tolist(), counts.tolist(), strict=True)
    )
    return "".join(f"{line}\n" for line in lines).replace("nan", "NaN").encode()


def decode(line: str) -> Entry | None:
    if not (match := _ENTRY.fullmatch(line.strip())):
        return None
    value, weight = float(match[1]), match[2] or "1"
    if not weight.isdigit():
        return Entry(value, None)
    return Entry(value, int(weight)) if int(weight) < 2**63 else None
