"""Keys, numbers and ages as text: as short as a narrow screen needs them, or fit for JSON."""

import json
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from aiotb.format.points import Key

_WORDS = re.compile(r"[^-_/=,: ]*[-_/=,: ]+|.+", re.DOTALL)  # each with the separator after it


def label(key: Key) -> str:
    return key.name if key.split is None else f"{key.name} ({key.split})"


def number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


def place(where: float | None) -> str:
    """A whole number exactly, such as a step or 2e+09 tokens, and any other to four digits."""
    if where is None:
        return "-"
    is_long_and_round = abs(where) >= 10**9 and float(number(where)) == where
    return str(where) if isinstance(where, int) and not is_long_and_round else number(where)


def for_json(value: object, largest_integer: float = math.inf) -> Any:
    """The value as plain data. JSON has no NaN or Infinity, so those are strings."""
    match value:
        case None | bool() | str():
            return value
        case int():
            return value if abs(value) <= largest_integer else str(value)
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case Mapping():
            return {str(name): for_json(item, largest_integer) for name, item in value.items()}
        case list() | tuple():
            return [for_json(item, largest_integer) for item in value]
    return str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def age(wall_time: float) -> str:
    """How long ago that was; "-" for NaN or an infinity, which stand for no time."""
    seconds = time.time() - wall_time
    return duration(seconds) if math.isfinite(seconds) else "-"


def duration(seconds: float) -> str:
    for unit, length in (("y", 31_557_600), ("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{number(seconds // length)}{unit}"
    return f"{max(0, seconds):.0f}s"


def shortened(text: str, longest: int) -> str:
    """The text, less its middle if it is too long. Names of runs differ at either end."""
    if len(text) <= longest:
        return text
    start = (longest - 1) // 2
    return f"{text[:start]}…{text[len(text) - (longest - 1 - start) :]}"


def apart(texts: Sequence[str], longest: int, room: int = 0) -> list[str]:
    """The texts, shortened to the parts in which they differ. No two come to look the same.

    Where lines can wrap, those parts are cut only if they exceed `room`.
    """
    room = max(room, longest)
    short = {text: shortened(text, room) for text in texts}
    alike = defaultdict(list)  # the long ones, by how they begin
    for text in short:
        if len(text) > longest:
            alike[text[: longest // 3]].append(text)
    for family in alike.values():
        if len(family) > 1:
            short.update(zip(family, _differences(family, longest, room), strict=True))
    is_clear = len(set(short.values())) == len(short)
    return [short[text] for text in texts] if is_clear else list(texts)


def _differences(texts: Sequence[str], longest: int, room: int) -> list[str]:
    """The texts without the beginning that they share or, if need be, without any shared word."""
    words = [_WORDS.findall(text) for text in texts]
    start = _shared_length([own[:-1] for own in words])
    ends = ["…" * (start > 0) + "".join(own[start:]) for own in words]
    if max(map(len, ends)) <= longest:
        return ends
    shared = set.intersection(*map(set, words))
    gaps = ["".join("…" if word in shared else word for word in own) for own in words]
    parts = [re.sub("[-_/=,: ]*…+", "…", text) for text in gaps]
    start = max(0, _shared_length(texts) - 3)  # for texts that are one long word
    from_there = [f"…{text[start:]}" for text in texts]
    tries = [[shortened(text, room) for text in each] for each in (parts, from_there)]
    return next((each for each in (*tries, parts) if len(set(each)) == len(texts)), list(texts))


def _shared_length(sequences: Sequence[Sequence[str]]) -> int:
    """How many items all the sequences begin with."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def setting(value: object) -> str:
    """An hparam's value. Other producers store whole numbers as floats, and 0.1 as a float32."""
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def settings(hparams: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in hparams.items())


def some(names: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    return separator.join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def tally(words: Iterable[str]) -> str:
    """Such as "9 finished, 2 failed"."""
    return ", ".join(f"{count:,} {word}" for word, count in Counter(words).most_common())


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key under which seed2 comes before seed10, and 0.001 before 0.1."""
    parts = re.split(r"([0-9]{1,99})", name)  # the digits are at the odd positions
    return [
        (int(part) if position % 2 and not part.startswith("0") else 0, part)
        for position, part in enumerate(parts)
    ]
