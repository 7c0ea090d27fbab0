"""The life of one writer. Callers and the writer both read it, and change it only through `State`.

Its life only moves forward, and each stage is a fact that one assignment sets:

    is_started    It has a thread. A copy of a logger has none until its first call.
    opened        It has read what the run already holds, or has failed to.
    is_closing    Calls are refused, and it is writing what is left. This may come at any time.
    stopped       It will write no more: it has closed, or met an error that no retry can mend.

Its health goes up and down with the storage:

           fail_round            a third fail_round in a row
    ok ---------------> retrying ---------------------------> failing
     ^                     |                                     |
     +---------------------+---------- succeed_round ------------+

    ok or retrying --- give_up_waiting ---> stalled --- advance ---> as it was before

Callers are told nothing while the writer is retrying, since most faults pass. While it is failing
or stalled, `trouble` is the error that a call gets in place of waiting.

No single value holds the stage or the health. Two threads could overwrite each other's change to
it, and no lock may be taken here.
"""

from time import monotonic

from aiotb.pipeline.shared.lockless import Flag

_ROUNDS_UNTIL_FAILING = 3


class State:
    """Read its fields from anywhere. Only its own methods assign them."""

    def __init__(self, close_timeout: float) -> None:
        self.opened = Flag()
        self.stopped = Flag()
        self.is_closing = False
        self.patience = max(1, close_timeout)
        """For how many seconds a caller waits for a writer that makes no progress."""
        self.progress = self.failed_rounds = 0
        self.failure: BaseException | None = None
        """Why the writer is failing, or has stopped."""
        self.rejection: Exception | None = None
        """Why the latest point that could not be encoded was lost."""
        self.closed_implicitly = False
        """Whether aiotb closed the logger in the program's place, as it does at exit."""
        self.is_reported = False
        """Whether somebody has been told how the writer ended."""
        self._close_timeout = close_timeout
        self._deadline = 0.0
        self._stalled_at: int | None = None
        self._start_permit = [True]

    @property
    def is_started(self) -> bool:
        """Whether some caller has won `claim_start`."""
        return not self._start_permit

    @property
    def is_working(self) -> bool:
        return not (self.is_closing or self.stopped.is_set)

    @property
    def is_stalled(self) -> bool:
        """Whether waiting is futile. A failing writer can be stuck in a write too."""
        return self._stalled_at == self.progress

    @property
    def trouble(self) -> BaseException | None:
        if self.failure is None and self.is_stalled:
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
        if not self.is_closing:
            self.closed_implicitly = implicitly
            self._deadline = monotonic() + self._close_timeout
            self.is_closing = True
        self.closed_implicitly &= implicitly
        return self._deadline - monotonic()

    def leave_report_to_writer(self) -> None:
        self.closed_implicitly = True

    def claim_report(self) -> bool:
        """Return True the first time only, so that a loss is reported once."""
        was_reported, self.is_reported = self.is_reported, True
        return not was_reported

    def give_up_waiting(self, progress_seen: int) -> None:
        """The writer is stalled for as long as its progress stays at `progress_seen`."""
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
