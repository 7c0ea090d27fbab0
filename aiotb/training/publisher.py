"""What becomes of a window that is due: derived values, logged points, and a line for a person."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from aiotb.format.escapes import printable
from aiotb.settings import inputs
from aiotb.training.console import log
from aiotb.training.outbox import Outbox
from aiotb.training.position import Position
from aiotb.training.windows import NotInWindow, Window, numbers_of


class Publisher:
    """Every rank derives the values, since early stopping needs them, but not every rank writes."""

    def __init__(
        self, outbox: Outbox[Any], derive: Mapping[str, Callable[[Window], float]], rank: int
    ) -> None:
        self._outbox = outbox
        self._derive = {inputs.name(name): function for name, function in derive.items()}
        self._never_derived = set(self._derive)
        self._has_published = False
        self._writes = outbox.gather is None or rank == 0
        self._prints = rank == 0

    def publish(
        self, logger: Any, windows: list[Window], split: str | None, at: Position, wall_time: float
    ) -> dict[str, float]:
        """Post the windows' means and derived values for the logger, and return them."""
        values: dict[str, float] = {}
        counts: dict[str, int] = {}
        for window in windows:
            if window:
                values |= window
                counts |= {name: window.count(name) for name in window}
                values |= self._derived_from(window)
        if values and self._writes:
            self._outbox.post(logger.epoch, at.epoch, split=split)
            for name, value in values.items():
                options = {"split": split, "count": counts.get(name, 1), "wall_time": wall_time}
                self._outbox.post(logger.scalar, name, value, at.step, **options)
        if values and self._prints and log.isEnabledFor(logging.INFO):
            shown = "  ".join(f"{name} {value:.4g}" for name, value in values.items())
            line = f"epoch {at.epoch}  step {at.step}  {split or 'run'}  {shown}"
            log.info("%s", printable(line))
        return values

    def warn_of_the_underived(self) -> None:
        """A function that no window could serve probably asks for a misspelt name."""
        if self._has_published and self._never_derived:
            names = sorted(self._never_derived)
            log.warning("%s could never be derived from a reported window.", names)
            self._never_derived.clear()

    def _derived_from(self, window: Window) -> dict[str, float]:
        self._has_published = True
        derived: dict[str, float] = {}
        for name, derive in self._derive.items():
            with self._outbox.putting_off_failure(), suppress(NotInWindow):
                derived |= numbers_of({name: derive(window)})
                self._never_derived.discard(name)
        return derived
