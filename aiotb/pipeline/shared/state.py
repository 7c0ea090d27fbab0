"""The life of one writer. Callers and the writer both read it, and change it only through `State`.

A writer's phase only moves forward:

           claim_start            succeed_round, or FAILING
    NEW ---------------> OPENING ---------------------------> OPEN
     |                      |                                  |
     |                      +----------------+-----------------+
     |                                       |                 | stop: an error that no
     | begin_close               begin_close |                 v retry can mend
     |                                       v               BROKEN
     +-----------------------------------> CLOSING             |
                                             | stop            | begin_close
                                             v                 |
                                           CLOSED <------------+

Its health goes up and down with the storage:

           fail_round            a third fail_round in a row
    OK ---------------> RETRYING ---------------------------> FAILING
     ^                     |                                     |
     +---------------------+---------- succeed_round ------------+

    OK or RETRYING --- give_up_waiting ---> STALLED --- advance ---> as it was before

Callers are told nothing while the writer is RETRYING, since most faults pass. While it is FAILING
or STALLED, `trouble` is the error that a call gets in place of waiting.

The phase and the health are not stored. Two threads could overwrite each other's change to a
stored value, and no lock may be taken here. Each is worked out from facts that a single assignment
changes.
"""

from enum import Enum, IntEnum, auto
from time import monotonic

from aiotb.pipeline.shared.lockless import Flag

_ROUNDS_UNTIL_FAILING = 3


class Phase(IntEnum):
    NEW = auto()  # There is no thread yet. A copy of a logger stays here until its first call.
    OPENING = auto()  # The writer is reading what the run already holds.
    OPEN = auto()
    BROKEN = auto()  # The thread has ended, though nobody closed the logger.
    CLOSING = auto()  # Calls are refused, and the writer is writing what is left.
    CLOSED = auto()


class Health(Enum):
    OK = auto()
    RETRYING = auto()
    FAILING = auto()
    STALLED = auto()  # A caller has waited in vain, and the writer has not moved since.


class State:
    """Read its fields from anywhere. Only its own methods assign them."""

    def __init__(self, close_timeout: float) -> None:
        self.opened = Flag()
        """Set when OPENING is over, whether or not opening worked."""
        self.stopped = Flag()
        """Set when the writer will write no more."""
        self.patience = max(1, close_timeout)
        """For how many seconds a caller waits for a writer that makes no progress."""
        self.progress = self.failed_rounds = 0
        self.failure: BaseException | None = None
        """Why the writer is FAILING or BROKEN."""
        self.rejection: Exception | None = None
        """Why the latest point that could not be encoded was lost."""
        self.closed_implicitly = False
        """Whether aiotb closed the logger in the program's place, as it does at exit."""
        self.is_reported = False
        """Whether somebody has been told how the writer ended."""
        self._close_timeout = close_timeout
        self._deadline: float | None = None
        self._stalled_at: int | None = None
        self._start_permit = [True]

    @property
    def phase(self) -> Phase:
        if self._deadline is not None:
            return Phase.CLOSED if self.stopped.is_set else Phase.CLOSING
        if self.opened.is_set:
            return Phase.BROKEN if self.stopped.is_set else Phase.OPEN
        return Phase.OPENING if self.is_started else Phase.NEW

    @property
    def is_started(self) -> bool:
        """Whether some caller has won `claim_start`."""
        return not self._start_permit

    @property
    def health(self) -> Health:
        if self.failure is not None:
            return Health.FAILING
        if self.is_stalled:
            return Health.STALLED
        return Health.RETRYING if self.failed_rounds else Health.OK

    @property
    def is_stalled(self) -> bool:
        """Whether waiting is futile. A FAILING writer can be stuck in a write too."""
        return self._stalled_at == self.progress

    @property
    def trouble(self) -> BaseException | None:
        if self.health is Health.STALLED:
            return TimeoutError(f"storage has not answered for {self.patience:g} s")
        return self.failure

    # The changes that callers make

    def claim_start(self) -> bool:
        """Return True to exactly one caller, who must either start the thread or call `stop`.

        Threads race to start the writer and to close it, and `list.pop` is an atomic test-and-set.
        """
        try:
            return self._start_permit.pop()
        except IndexError:
            return False

    def begin_close(self, implicitly: bool) -> float:
        """Return the seconds that closing has left. Closing again does not extend them."""
        if self._deadline is None:
            self.closed_implicitly = implicitly
            self._deadline = monotonic() + self._close_timeout
        self.closed_implicitly &= implicitly
        return self._deadline - monotonic()

    def leave_report_to_writer(self) -> None:
        self.closed_implicitly = True

    def claim_report(self) -> bool:
        """Return True the first time only, so that a loss is reported once."""
        was_reported, self.is_reported = self.is_reported, True
        return not was_reported

    def give_up_waiting(self, progress_seen: int) -> None:
        """The writer is STALLED for as long as its progress stays at `progress_seen`."""
        self._stalled_at = progress_seen

    # The changes that the writer makes

    def advance(self) -> None:
        """Show those who wait that the writer is at work, however slowly."""
        self.progress += 1

    def succeed_round(self) -> None:
        self.advance()
        self.failed_rounds, self.failure = 0, None
        self.opened.set()

    def fail_round(self, error: OSError) -> None:
        self.advance()
        self.failed_rounds += 1
        if self.failed_rounds >= _ROUNDS_UNTIL_FAILING:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        self.failure = error
        self.opened.set()

    def reject(self, error: Exception) -> None:
        self.rejection = error

    def stop(self) -> None:
        self.stopped.set()
        self.opened.set()
