"""Keys, numbers and ages, as short as a narrow screen needs them."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from aiotb.format.points import Key


def label(key: Key) -> str:
    return key.name if key.split is None else f"{key.name} ({key.split})"


def number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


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


def shortened_apart(texts: Sequence[str], longest: int) -> list[str]:
    """The texts shortened, or all left whole if two of them would then look the same."""
    short = [shortened(text, longest) for text in texts]
    return short if len(set(short)) == len(set(texts)) else list(texts)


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


def cause(error: str) -> str:
    """The line of a traceback that names the last exception, such as "ValueError: loss is NaN"."""
    unframed = re.sub(r"(?m)^ *\| ", "", error)  # an exception group frames its members
    after_the_frames = unframed.rpartition('\n  File "')[2].splitlines()[1:] or error.splitlines()
    lines = (line for line in after_the_frames if line and not line.startswith(" "))
    return shortened(next(lines, error.partition("\n")[0]), 200)


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key under which seed2 comes before seed10, and 0.001 before 0.1."""
    parts = re.split(r"([0-9]{1,99})", name)  # the digits are at the odd positions
    return [
        (int(part) if position % 2 and not part.startswith("0") else 0, part)
        for position, part in enumerate(parts)
    ]
