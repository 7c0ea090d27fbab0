"""The settings of the monitor."""

import os
from dataclasses import dataclass

from aiotb.pickles import public
from aiotb.settings import inputs


@public
@dataclass(frozen=True)
class Monitor:
    """What `monitor=` takes in place of `True`. Its times are in seconds."""

    interval: float = 10
    """The time between two samples of the CPU, the memory, the GPUs and the event loop's lag."""
    blocked_after: float = 0.25
    """When the event loop has been blocked for this long, the stack that blocks it is logged."""
    silent_after: float = 600
    """After this long with nothing logged, the stack of each thread and task is logged."""
    console: bool = False
    """Also keep the head and the tail of what the process prints, for `aiotb logs`."""

    def __post_init__(self) -> None:
        for name in ("interval", "blocked_after", "silent_after"):
            seconds = inputs.real(getattr(self, name), name)
            if not seconds > 0:
                raise ValueError(f"{name} must be more than 0 seconds, not {seconds}")
            object.__setattr__(self, name, seconds)
        if not isinstance(self.console, bool):
            raise TypeError(f"console must be True or False, not {self.console!r}")


def monitor_from(option: object) -> Monitor | None:
    """The settings that `monitor=` stands for. `aiotb run --monitor` sets the variable."""
    if isinstance(option, Monitor):
        return option
    if not isinstance(option, bool | None):
        raise TypeError(f"monitor must be True, False or an aiotb.Monitor, not {option!r}")
    if os.environ.get("AIOTB_RUN_MONITOR"):
        return Monitor(console=True)
    return Monitor() if option else None
