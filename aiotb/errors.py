"""What aiotb raises and warns."""

from aiotb.pickles import public


@public
class Error(Exception):
    """The base of aiotb's own exceptions."""


@public
class ClosedError(Error):
    """The logger was closed before the call. Nothing of the call was accepted."""


@public
class FullError(Error):
    """A call that may not wait found no room. Nothing of the call was accepted."""


@public
class WriteError(Error, OSError):
    """Storage failed or did not answer. `__cause__` is the failure."""

    unwritten: int = 0
    """How many accepted points were not in storage when this was raised."""


class RefusalError(ValueError):
    """Carries an `OSError` that no retry can mend to the caller, who raises that error itself."""


class RestartWarning(UserWarning):
    """Another producer's file goes back over a key's steps, and was taken for a restart."""


@public
class DamageWarning(UserWarning):
    """Part of a file could not be read. The rest was."""
