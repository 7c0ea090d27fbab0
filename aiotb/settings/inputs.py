"""What callers pass, checked and turned into plain values.

Tensors are recognised by what they can do, so no framework is imported. Each message reads on
from "cannot log <key>: ".
"""

import math
import numbers
import operator
import reprlib
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import Any

import numpy as np

from aiotb.format.points import HIGHEST_STEP, LOWEST_STEP, Array
from aiotb.format.sharded import whole

LONGEST_NAME = 4096  # bytes of UTF-8
DEEPEST_NESTING = 32

# Types that `struct` turns into the right double unaided.
PLAIN_NUMBERS = frozenset({float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")})
_NOT_REAL = (str, bytes, complex, np.complexfloating, np.timedelta64, np.datetime64)


class naming_the_key:
    """Puts the key in front of the reason why a call's input was refused."""

    def __init__(self, name: object, split: object = None, verb: str = "log") -> None:
        self.name, self.split, self.verb = name, split, verb

    def __enter__(self) -> "naming_the_key":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if kind is TypeError or kind is ValueError or kind is UnicodeEncodeError:
            kind = TypeError if kind is TypeError else ValueError
            split = "" if self.split is None else f" (split {self.split!r:.200})"
            raise kind(f"cannot {self.verb} {self.name!r:.200}{split}: {error}") from None


def name(text: object, what: str = "name") -> str:
    if not isinstance(text, str):
        raise TypeError(f"the {what} must be a string, not {type(text).__name__}")
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"the {what} does not encode as UTF-8") from None
    if not 0 < len(encoded) <= LONGEST_NAME:
        raise ValueError(f"the {what} must be 1 to {LONGEST_NAME} bytes long, not {len(encoded)}")
    return encoded.decode()  # a plain str, even for an enum's member


def real(value: object, what: str = "value") -> float:
    number = _one_number(value, what)
    try:
        return float(number)
    except OverflowError:
        raise ValueError(f"the {what} is too large for a float64") from None


def integer(value: object, what: str = "step", lowest: int = LOWEST_STEP) -> int:
    number = value if type(value) is int else _one_number(value, what)
    if number != number or not lowest <= number <= HIGHEST_STEP:
        bound = "-2**63" if lowest == LOWEST_STEP else lowest
        raise ValueError(f"the {what} must be an integer from {bound} to 2**63 - 1")
    if number != int(number):
        raise ValueError(f"the {what} must be an integer, not {number}")
    return int(number)


def wall_time(value: object) -> float:
    seconds = real(value, "wall time")
    if not math.isfinite(seconds):  # TensorBoard would stop reading the file
        raise ValueError(f"the wall time must be finite, not {seconds}")
    return seconds


def reals(values: object, what: str = "value") -> Array:
    array = _array(values, what)
    if array.dtype.kind == "O":
        return np.array([real(item, what) for item in array], np.float64)
    return array.astype(np.float64)


def wall_times(values: object) -> Array:
    seconds = reals(values, "wall time")
    for suspect in seconds[~np.isfinite(seconds)][:1]:
        wall_time(suspect)
    return seconds


def integers(values: object, what: str = "step", lowest: int = LOWEST_STEP) -> Array:
    array = _array(values, what)
    if array.dtype.kind == "O" or (array.dtype.kind == "f" and isinstance(values, list | tuple)):
        # One float in a list would make NumPy round its large integers.
        items = values if isinstance(values, list | tuple) else array
        return np.array([integer(item, what, lowest) for item in items], np.int64)
    if len(array):
        suspects = [array.min(), array.max()]
        if array.dtype.kind == "f":
            suspects += array[array != np.floor(array)][:1].tolist()
        for suspect in suspects:
            integer(suspect, what, lowest)
    return array.astype(np.int64)


def flattened(
    values: Mapping[Any, object], above: tuple[str, ...] = ()
) -> Iterator[tuple[str, object]]:
    if len(above) >= DEEPEST_NESTING:
        raise ValueError(
            f"cannot log {above[0]!r}: mappings may be nested {DEEPEST_NESTING} deep at most"
        )
    for key, value in values.items():
        part = _class_name(key) if above else key
        if not (isinstance(part, str) and part):
            kind = ValueError if isinstance(part, str) else TypeError
            below = f" below {'/'.join(above)!r}" if above else ""
            raise kind(f"cannot log {part!r}{below}: a name must be a string that is not empty")
        if type(value) not in PLAIN_NUMBERS and isinstance(value, Mapping):
            yield from flattened(value, (*above, part))
        else:
            yield "/".join((*above, part)), value


def _class_name(key: Any) -> Any:
    """The text for a class's number, as in `{"accuracy": {0: 0.5}}`. Any other key is unchanged."""
    is_number = isinstance(key, numbers.Integral) and not isinstance(key, bool)
    return str(int(key)) if is_number else key


def _one_number(value: Any, what: str) -> Any:
    number = value
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and value.mask.all():
        return math.nan  # `item` would give whatever lies under the mask
    if hasattr(value, "item") and not isinstance(value, np.timedelta64 | np.datetime64):
        if math.prod(shape := tuple(getattr(value, "shape", ()))) != 1:
            raise ValueError(f"the {what} must be one number, not an array of shape {shape}")
        number = value.item() if isinstance(value, np.generic) else _item(whole(value))
    if not isinstance(number, _NOT_REAL):
        if isinstance(number, numbers.Number):
            return number
        if hasattr(number, "__index__") and not hasattr(number, "__float__"):
            return operator.index(number)
        if hasattr(number, "__float__"):
            return float(number)
    raise TypeError(f"the {what} must be a real number, not {reprlib.repr(value)}")


def _item(array: Any) -> Any:
    try:
        return array.item()
    except RuntimeError as error:
        if "vmap" not in str(error):
            raise
        raise ValueError(
            "inside vmap a tensor stands for a whole batch: return it, and log it outside"
        ) from None


def _array(values: Any, what: str) -> Array:
    values = whole(values)
    if hasattr(values, "detach"):  # torch; NumPy has no type for some of its floats
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    elif isinstance(values, list | tuple) and not PLAIN_NUMBERS.issuperset(map(type, values)):
        return np.fromiter(values, object, len(values))
    elif isinstance(values, np.ndarray) and hasattr(values, "mask") and values.mask.any():
        values = np.ma.filled(values.astype(np.float64), np.nan)
    array = np.asarray(values)
    if array.shape == ():
        raise TypeError(f"the {what}s must be an array or a list, not {type(values).__name__}")
    if array.ndim != 1:
        raise ValueError(f"the {what}s must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float64):  # JAX's bfloat16 and such
        return array.astype(np.float64)
    if array.dtype.kind not in "biufO":
        raise TypeError(f"the {what}s must be real numbers, not {array.dtype}")
    return array
