"""What the frameworks' adapters have in common.

Each writes through a `SummaryWriter`, so its files are laid out as the stock logger's are. That
writer pickles as a copy that opens a file of its own, reopens after closing, and drains at exit,
which covers the frameworks that call no hook when training raises.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from aiotb.format.media.trials import trial
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.messages import warn
from aiotb.settings import inputs


def log_number_or_text(
    writer: SummaryWriter, tag: str, value: Any, step: Any, **options: Any
) -> None:
    """Any other value only warns, since a framework gives the same values to all its loggers."""
    if isinstance(value, str):
        writer.add_text(tag, value, step, **options)
        return
    try:
        number = inputs.real(value)
    except (TypeError, ValueError) as error:
        reason = f"its {type(value).__name__} is neither one real number nor a text ({error})"
        warn(f"aiotb leaves out {tag!r}: {reason}", RuntimeWarning)
    else:
        writer.add_scalar(tag, number, step, **options)


def log_trial(writer: SummaryWriter, hparams: Mapping[str, Any], step: Any = None) -> None:
    """Fill the HParams tab from the run's own file, where `add_hparams` would make a sub-run."""
    for take in trial(hparams, (), {}):
        writer.file_writer.add_event(take().encode(""), step)


def close_as_failed(logger: AbstractContextManager[Any], error: BaseException) -> None:
    """Close as if `error` had left a `with` block, so that the run records it.

    If some points were lost too, that becomes a note on `error` and is not raised in its place.
    """
    logger.__exit__(type(error), error, error.__traceback__)
