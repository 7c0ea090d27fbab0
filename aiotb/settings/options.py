"""A logger's options and the settings of its monitor, checked."""

import contextlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

from aiotb.messages import log
from aiotb.pickles import public
from aiotb.settings import configs, inputs, ranks
from aiotb.storage.naming import Layout

Mode: TypeAlias = Literal["resume", "append", "new"]
OnFull: TypeAlias = Literal["wait", "drop"]
OnError: TypeAlias = Literal["raise", "warn"]
OutputFormat: TypeAlias = Literal["events", "text", "both"]

DEFAULT_CAPACITY = 100_000


class _StoreDefault(float):
    """An interval that the user did not choose, and that slower storage may therefore replace."""


DEFAULT_INTERVAL: float = _StoreDefault(0.25)


@public
class Checkpoint(TypedDict):
    """What `checkpoint` returns and `rewind_to=` takes. It survives JSON and pickle."""

    id: str | None
    rank: int
    time: float


class Options(NamedTuple):
    layout: Layout = "key"
    capacity: int = DEFAULT_CAPACITY
    flush_interval: float = DEFAULT_INTERVAL
    close_timeout: float = 30
    on_full: OnFull = "wait"
    on_error: OnError = "raise"
    flush_on_sigterm: bool = True
    mode: Mode = "resume"
    rewind_to: Checkpoint | int | None = None
    hparams: Any = None
    rank: int = 0
    world_size: int = 0  # 0 when unknown
    silent: bool = False
    output: OutputFormat = "events"
    defer_tensors: bool = False
    verbatim: bool = False  # as torch: call order, nothing hidden, reopening after close
    filename_suffix: str = ""
    purge_step: int | None = None

    @property
    def has_default_interval(self) -> bool:
        return isinstance(self.flush_interval, _StoreDefault)

    def checked(self, default_interval: float) -> "Options":
        choices = {"layout": Layout, "on_full": OnFull, "on_error": OnError, "output": OutputFormat}
        for option, literal in (*choices.items(), ("mode", Mode)):
            if (given := getattr(self, option)) not in (allowed := get_args(literal)):
                raise ValueError(f"{option} must be one of {allowed}, not {given!r}")
        if self.rewind_to is not None and self.mode != "resume":
            raise ValueError(f"mode={self.mode!r} supersedes nothing, so it takes no rewind_to")
        if self.has_default_interval:
            interval: float = _StoreDefault(default_interval)
        else:
            interval = _seconds(self.flush_interval, "flush_interval")
        return self._replace(
            capacity=inputs.integer(self.capacity, "capacity", lowest=1),
            flush_interval=interval,
            close_timeout=_seconds(self.close_timeout, "close_timeout"),
            rewind_to=None if self.rewind_to is None else _rewind_target(self.rewind_to),
            hparams=None if self.hparams is None else _hparams(self.hparams),
        )

    def ranked(self, rank: int | None, world_size: int | None, rank_zero_only: bool) -> "Options":
        if rank is None:
            launch = ranks.from_environment() or ranks.Launch(0, 1)
        else:
            rank = max(0, inputs.integer(rank, "rank", lowest=-1))
            launch = ranks.Launch(rank, ranks.world_size_of(rank))
        if world_size is not None:
            launch = launch._replace(world_size=inputs.integer(world_size, "world_size", lowest=1))
        if launch.rank >= (world_size or ranks.MOST_RANKS) or launch.world_size > ranks.MOST_RANKS:
            raise ValueError(f"there is no rank {launch.rank} in a world of {launch.world_size}")
        silent = rank_zero_only and launch.rank > 0
        if silent and launch.by_slurm:
            log.warning(
                "rank_zero_only=True silences this process, since SLURM_PROCID is %d. "
                "If SLURM's tasks are independent runs, pass rank=0.",
                launch.rank,
            )
        world_size = 1 if rank_zero_only else launch.world_size
        return self._replace(rank=launch.rank, world_size=world_size, silent=silent)


def _seconds(value: object, option: str) -> float:
    if not (seconds := inputs.real(value, option)) >= 0:
        raise ValueError(f"{option} must be a number of seconds, not {seconds}")
    return min(seconds, 1e6)  # as good as for ever, and within what every timer takes


def _rewind_target(position: object) -> Checkpoint | int:
    match position:
        case {"id": str() | None as name, "rank": int(rank), "time": float(time) | int(time)}:
            # Only a rank that `rank_zero_only` has silenced gives a position with no id.
            is_named_well = rank > 0 if name is None else name.isalnum()
            if is_named_well and 0 <= rank < ranks.MOST_RANKS and 0 <= time < math.inf:
                return {"id": name, "rank": rank, "time": time}
    if not isinstance(position, Mapping | str | bool):
        with contextlib.suppress(TypeError):
            return inputs.integer(position, "rewind_to")
    kind = ValueError if isinstance(position, Mapping) else TypeError
    raise kind(f"rewind_to takes a step, or what checkpoint() returned, not {position!r}")


def _hparams(given: object) -> dict[str, Any]:
    if not isinstance(copied := configs.storable(given), dict):
        kind = type(given).__name__
        raise TypeError(f"hparams must be a mapping, a dataclass or a Namespace, not {kind}")
    return copied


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
