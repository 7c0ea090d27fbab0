"""Running sums with their counts.

What only the reporter and the presets do to a `Window` is in functions here, not in its public API.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from time import monotonic
from typing import Any

from aiotb.settings import inputs
from aiotb.settings.inputs import PLAIN_NUMBERS, naming_the_key

_HIGHEST_EXPONENT = 100  # keeps the perplexity of a diverging run finite


class NotInWindow(KeyError):
    """The window lacks what was asked of it. A derived value that raises this is just left out."""


class Window(Mapping[str, float]):
    """The count-weighted mean of each name that was added, as a mapping.

    It keeps sums and counts, so windows merge exactly: over batches, workers or ranks.
    """

    def __init__(self, *, clock: Callable[[], float] = monotonic) -> None:
        self._sums: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._clock: Callable[[], float] | None = clock  # None once it is stopped
        self._began = clock()
        # The longest time of the windows merged into this one. None if no value was timed.
        self._span: float | None = 0.0

    def __getitem__(self, name: str) -> float:
        return self.total(name) / self._counts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sums)

    def __len__(self) -> int:
        return len(self._sums)

    def __repr__(self) -> str:
        return f"<Window {dict(self)}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(merged([self]))  # another process has another clock

    def add(self, values: Mapping[str, Any], count: int = 1, *, summed: bool = False) -> None:
        """Add means over `count` items or, if `summed`, sums over them.

        A count of 0 adds nothing, and neither does a call that raises.
        """
        add_numbers(self, numbers_of(values), count_of(count), summed)

    def merge(self, other: "Window") -> None:
        """Take in a window that ran beside this one. The longer of their times stands."""
        if not isinstance(other, Window):
            raise TypeError(f"a Window merges with a Window, not {type(other).__name__}")
        for name, total in other._sums.items():
            add_numbers(self, {name: total}, other._counts[name], summed=True)
        if other._span is not None:
            self._span = max(self._span or 0.0, other.seconds)

    def total(self, name: str) -> float:
        """The sum of a name over all its items."""
        self._insist_on(name)
        return self._sums[name]

    def count(self, name: str) -> int:
        """How many items a name was added over."""
        self._insist_on(name)
        return self._counts[name]

    @property
    def seconds(self) -> float:
        """How long it has been open."""
        if self._span is None:
            raise NotInWindow("these values were not timed: add them to a Window as they come")
        if self._clock is None:
            return self._span
        return max(self._span, self._clock() - self._began)

    def perplexity(self, name: str) -> float:
        """e to the mean of a cross-entropy, and at most e to the 100."""
        return perplexity_of(self[name])

    def throughput(self, name: str) -> float:
        """How many of a name's items were added each second; NaN if no time has passed."""
        return ratio(self.count(name), self.seconds)

    def _insist_on(self, name: str) -> None:
        if name not in self._sums:
            raise NotInWindow(f"no {name!r} in this window, which has {list(self)}")


def move_name(window: Window, name: str, other: Window) -> None:
    """Take one name's sum and count out of a window, and add them to another."""
    if name in window._sums:
        total, count = window._sums.pop(name), window._counts.pop(name)
        add_numbers(other, {name: total}, count, summed=True)


def add_numbers(window: Window, numbers: dict[str, float], count: int, summed: bool) -> None:
    """As `Window.add`, for input that has been checked already."""
    if count:
        sums, counts = window._sums, window._counts
        weight = 1 if summed else count
        for name, number in numbers.items():
            if name in sums:
                sums[name] += number * weight
                counts[name] += count
            else:
                sums[name], counts[name] = number * weight, count


def merged(windows: Iterable[Window]) -> Window:
    """A new window of all these, with its clock stopped."""
    whole = Window()
    whole._clock, whole._began, whole._span = None, 0.0, None
    for window in windows:
        whole.merge(window)
    return whole


def window_of(values: Mapping[str, Any], count: int = 1) -> Window:
    """A copy of a window, or a window of one set of means."""
    if isinstance(values, Window):
        return merged([values])
    window = merged([])
    window.add(values, count)
    return window


def numbers_of(
    values: Mapping[str, Any], deferred: dict[str, Callable[[], Any]] | None = None
) -> dict[str, float]:
    """Flat names and plain floats. Callables go into `deferred`, if there is one."""
    try:
        pairs = values.items()
    except AttributeError:
        kind = type(values).__name__
        raise TypeError(f"expected a mapping of names to values, not {kind}") from None
    numbers = {}
    for name, value in pairs:
        is_name = type(name) is str and name
        if is_name and type(value) in PLAIN_NUMBERS:
            numbers[name] = float(value)
        elif is_name and deferred is not None and callable(value):
            deferred[name] = value
        else:
            for path, leaf in inputs.flattened({name: value}):
                if deferred is not None and callable(leaf):
                    deferred[path] = leaf
                else:
                    with naming_the_key(path):
                        numbers[inputs.name(path)] = inputs.real(leaf)
    return numbers


def count_of(count: Any) -> int:
    if type(count) is int and count >= 0:
        return count
    return inputs.integer(count, "count", lowest=0)


def perplexity_of(cross_entropy: float) -> float:
    return math.exp(min(cross_entropy, _HIGHEST_EXPONENT))


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
