"""When the writer task begins its next round.

A round is due when a caller asks for one, when the channel needs emptying, or when a point has
waited for the flush interval. After a failed round the task backs off, and only a new request or
closing cuts that short. An idle writer sleeps until the next append wakes it, and gets up only to
tend its sink, which is rare.

With the default interval on a disk, the points that end a quiet spell do not wait for the interval.
A training step usually logs a burst and then computes for long, and a kill during that computing
should cost nothing. Only the first few rounds after the spell are quick, so a steady stream is
still batched.

These sleeps block the writer's thread. Its event loop has nothing to run between rounds, and
waking through the loop would add half as much again to the cost of a flush.
"""

import math
from collections.abc import Callable
from time import monotonic

from aiotb.format import buffers
from aiotb.pipeline.shared.link import Link

_BACKOFF = (0.01, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)  # seconds before each further try
_QUICK_ROUNDS = 3
_QUICK_DELAY = 0.005  # seconds in which the rest of a burst can join its first point
_GRANT_LIFETIME = 0.05  # a waiter's loop may be blocked or gone, and those behind it must go on


class Schedule:
    def __init__(self, link: Link, tend: Callable[[], float]) -> None:
        """`tend` is the sink's method of that name."""
        self._link, self._channel = link, link.channel
        self._interval = 0.95 * link.setup.options.flush_interval  # the rest is for the writing
        self._linger = min(_QUICK_DELAY, 0.02 * self._interval)
        self._known_requests, self._was_closing = 0, False
        self._quick_rounds_left = 0
        self._tend, self._tending_due = tend, 0.0

    def sleep_until_due(self, known_requests: int, was_closing: bool, has_answered: bool) -> None:
        """The first two are what the last round knew of, and so what need not end the sleep."""
        self._known_requests, self._was_closing = known_requests, was_closing
        channel, failed_rounds = self._channel, self._link.state.failed_rounds
        if failed_rounds:
            self._sleep(_BACKOFF[min(failed_rounds, len(_BACKOFF)) - 1], until=self._is_asked)
            return
        last_round = monotonic()
        if last_round >= self._tending_due:  # a writer that is always busy never waits
            self._tending_due = last_round + self._tend()
        # The caller that was answered now waits for the GIL, and may soon flush again.
        if has_answered and self._link.alarm.wait(self._linger) and self._is_asked():
            return
        self._let_points_gather()
        while not (channel.slots or self._is_needed()):
            self._idle()
            if monotonic() - last_round >= self._interval and self._may_be_quick():
                self._quick_rounds_left = _QUICK_ROUNDS
            self._let_points_gather()
        self._quick_rounds_left = max(0, self._quick_rounds_left - 1)
        if channel.has_queue:
            self._sleep(_GRANT_LIFETIME, until=self._is_urgent)

    def _may_be_quick(self) -> bool:
        setup = self._link.setup
        return setup.options.has_default_interval and setup.store.appendable

    def _let_points_gather(self) -> None:
        self._sleep(_QUICK_DELAY if self._quick_rounds_left else self._interval, self._is_needed)

    def _is_asked(self) -> bool:
        if len(self._link.requests) > self._known_requests:
            return True
        return self._link.state.is_closing and not self._was_closing

    def _is_urgent(self) -> bool:
        return self._is_asked() or self._channel.needs_take()

    def _is_needed(self) -> bool:
        return self._is_asked() or self._channel.has_queue or self._channel.needs_take()

    def _idle(self) -> None:
        buffers.keep(False)
        self._channel.wake_on_next_append()
        if not self._channel.slots:  # an append may have come just before
            self._wait_for_ring(math.inf)
        self._channel.allow_appends()

    def _sleep(self, seconds: float, until: Callable[[], bool]) -> None:
        """Sleep for that long, or until the condition holds. It is checked at each ring."""
        deadline = monotonic() + seconds
        while not until():
            if not self._wait_for_ring(deadline):
                return

    def _wait_for_ring(self, deadline: float) -> bool:
        """Return False if the deadline comes first. The sink is tended meanwhile."""
        alarm = self._link.alarm
        while self._tending_due < deadline:
            left = self._tending_due - monotonic()
            if left > 0 and alarm.wait(left):
                return True
            self._tending_due = monotonic() + self._tend()
        left = deadline - monotonic()
        return left > 0 and alarm.wait(left)
