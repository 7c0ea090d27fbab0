"""The settings of the monitor."""

from dataclasses import dataclass, fields

from aiotb.pickles import public
from aiotb.settings import inputs


@public
@dataclass(frozen=True)
class Monitor:
    """What `monitor=` takes in place of `True`. All three are in seconds."""

    interval: float = 10
    """The time between two samples of the CPU, the memory, the GPUs and the event loop's lag."""
    blocked_after: float = 0.25
    """When the event loop has been blocked for this long, the stack that blocks it is logged."""
    silent_after: float = 600
    """After this long with nothing logged, the stack of each thread and task is logged."""

    def __post_init__(self) -> None:
        for field in fields(self):
            seconds = inputs.real(getattr(self, field.name), field.name)
            if not seconds > 0:
                raise ValueError(f"{field.name} must be more than 0 seconds, not {seconds}")
            object.__setattr__(self, field.name, seconds)


def monitor_from(option: object) -> Monitor | None:
    if isinstance(option, Monitor):
        return option
    if not isinstance(option, bool | None):
        raise TypeError(f"monitor must be True, False or an aiotb.Monitor, not {option!r}")
    return Monitor() if option else None
