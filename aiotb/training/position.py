"""Where a training loop is."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Position:
    """All that a trigger may look at, as it stands just after a step."""

    step: int = 0
    """How many steps are done."""
    epoch: int = 1
    """The epoch that the latest step was in, from 1."""
    batch: int = 0
    """How many steps of that epoch are done."""
    ends_epoch: bool = False
    """Whether the latest step was the last of its epoch."""
    loss: float = math.inf
    """The latest training loss."""
    score: float = 0.0
    """The first value of the latest validation."""
    waited: float = 0.0
    """Seconds since the tag that is being decided on was last due."""

    def advance(self) -> None:
        """Count one more step, which begins the next epoch if this one has ended."""
        if self.ends_epoch:
            self.epoch, self.batch, self.ends_epoch = self.epoch + 1, 0, False
        self.step += 1
        self.batch += 1
