"""What the frameworks' adapters have in common.

Each writes through a `SummaryWriter`, so its files are laid out as the stock logger's are. That
writer pickles as a copy that opens a file of its own, reopens after closing, and drains at exit,
which covers the frameworks that call no hook when training raises.
"""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from aiotb.format.media.trials import trial
from aiotb.integrations.summary_writer import SummaryWriter
from aiotb.messages import log, warn
from aiotb.pickles import is_for_another_process, restore
from aiotb.settings import configs, inputs
from aiotb.storage import is_url, urls

_unmasked: dict[str, Any] = {}  # the arguments that this process has pickled masked, by their key
_PROCESS = os.urandom(8).hex()  # its forks share it, as they share those arguments


class _Masked(NamedTuple):
    key: str
    argument: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ("masked argument", *self)


def masked_state(state: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """An adapter's state for a pickle, with the secrets of these paths and mappings masked."""
    state = dict(state)
    for name in () if is_for_another_process() else state.keys() & names:
        given = safe = state[name]
        if isinstance(given, Mapping):
            if repr(configs.storable(given)) != repr(configs.snapshot(given)):
                safe = configs.without_secrets(given)
        elif isinstance(given, str) and is_url(given) and urls.redacted(given) != given:
            safe = urls.redacted(given)
        if safe is not given:
            state[name] = _Masked(f"{_PROCESS}-{id(given)}", safe)
            _unmasked[state[name].key] = given
    return state


def restored_argument(key: str, masked: Any) -> Any:
    if key not in _unmasked:
        log.warning("A logger was saved without its secrets. If it needs them, open a new one.")
    return _unmasked.get(key, masked)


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
