"""The monitor's main thread. It wakes a few times a second and looks at the program.

C code that holds the interpreter blocks this thread together with the event loop, so the watcher
learns of such a block only by being late itself. It must therefore never be late for a reason of
its own, and it leaves all that may be slow, such as a driver or git, to two other threads.

It holds the link and not the session, so a logger that the program drops is still collected.
"""

import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from time import monotonic, time
from typing import Any

from aiotb.format import events
from aiotb.format.escapes import encodable
from aiotb.format.secrets import masked
from aiotb.messages import log
from aiotb.pipeline.caller.packing import Packer, instruction
from aiotb.pipeline.monitor.loops import LoopProbe
from aiotb.pipeline.monitor.sampler import Sampler
from aiotb.pipeline.monitor.stalls import Stalls
from aiotb.pipeline.shared.batch import JournalNote
from aiotb.pipeline.shared.link import Link
from aiotb.pipeline.shared.lockless import Alarm
from aiotb.pipeline.shared.state import Phase
from aiotb.settings.monitor import Monitor
from aiotb.storage.threads import OwnThread

_LOOKS_IN_A_PERIOD = 4  # so a block or a silence is noticed at most a quarter late
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.001, 1.0  # seconds
_LONGEST_GOODBYE = 2.0  # seconds that closing waits for the last sample and for git
_GIT_TIMEOUT = 30  # seconds


class Watcher:
    def __init__(self, settings: Monitor, link: Link, packer: Packer) -> None:
        self._settings, self._link = settings, link
        self._sampler = Sampler(link, packer, self._take_lag)
        self._loop: LoopProbe | None = None
        self._stalls, self._alarm = Stalls(), Alarm()
        self._logged = 0
        self._last_look = monotonic()
        self._silent_since: float | None = monotonic()  # None once this silence has been told
        self._block_told: float | None = None  # the ping whose lateness has been told
        self._has_complained = False
        sample = partial(self._sampler.run, settings.interval, self._safely)
        self._threads = [
            OwnThread(partial(self._safely, self._note_origin), "aiotb-origin"),
            OwnThread(partial(self._safely, self._watch), "aiotb-monitor"),
            OwnThread(partial(self._safely, sample), "aiotb-sampler"),
        ]

    def start(self) -> None:
        self.watch_running_loop()
        for thread in self._threads:
            thread.start()
        self._link.before_last_batch.append(self._finish)

    def watch_running_loop(self) -> None:
        """Call this on a caller's thread. The first loop is watched for as long as it runs."""
        if self._loop is None or not self._loop.is_running:
            self._loop = LoopProbe.of_running_loop() or self._loop

    def _finish(self) -> None:
        """This runs on the writer's thread."""
        self._alarm.ring()
        deadline = monotonic() + min(_LONGEST_GOODBYE, self._link.setup.options.close_timeout / 4)
        for thread in self._threads:
            thread.join(max(0, deadline - monotonic()))

    def _note_origin(self) -> None:
        """git may take seconds, so the command is noted first, alone."""
        fields = {"command": [encodable(argument) for argument in masked(sys.orig_argv)]}
        self._put_origin(fields)
        self._put_origin(fields | _git_state())

    def _put_origin(self, fields: dict[str, list[str]]) -> None:
        note = JournalNote("origin", events.note(time(), origin=fields))
        self._link.channel.put(instruction(note))

    def _watch(self) -> None:
        while self._link.state.phase < Phase.BROKEN:
            self._alarm.wait(max(0, self._next_look() - monotonic()))
            self._safely(self._look)
        self._safely(self._look)  # a block may have ended just before closing began
        self._sampler.stop()

    def _next_look(self) -> float:
        settings = self._settings
        periods = [settings.interval, settings.silent_after / _LOOKS_IN_A_PERIOD, _LONGEST_SLEEP]
        if self._loop is not None:
            periods.append(settings.blocked_after / _LOOKS_IN_A_PERIOD)
        return self._last_look + max(min(periods), _SHORTEST_SLEEP)

    def _look(self) -> None:
        due = self._next_look()
        self._last_look = monotonic()
        loop, settings = self._loop, self._settings
        if loop is not None:
            loop.ping(min(due, self._last_look))
            ping, seconds = loop.ping_due, loop.blocked_for()
            if seconds >= settings.blocked_after and ping != self._block_told:
                self._block_told = ping
                self._tell(self._stalls.blocked(loop, seconds))
        logged, now = self._sampler.points_of_the_program(), monotonic()
        if logged != self._logged:
            self._logged, self._silent_since = logged, now
        elif self._silent_since is not None and now - self._silent_since >= settings.silent_after:
            seconds, self._silent_since = now - self._silent_since, None
            self._tell(self._stalls.silent(loop, seconds))

    def _tell(self, stall: str | None) -> None:
        if stall is not None:
            self._sampler.tell(stall)
            self._last_look = monotonic()  # reading the stacks' source files is not the loop's lag

    def _take_lag(self) -> float | None:
        """This runs on the sampler's thread."""
        return self._loop.take_worst_lag() if self._loop else None

    def _safely(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception:
            if not self._has_complained:
                self._has_complained = True
                location = self._link.setup.store.location
                log.warning("The monitor of %s has met an error", location, exc_info=True)


def _git_state() -> dict[str, Any]:
    """The fields `commit` and `clean`; none if the working directory is in no git repository."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    commit = re.search(rb"^# branch\.oid ([0-9a-f]+)$", done.stdout, re.MULTILINE)
    if commit is None:
        return {}
    is_clean = all(line.startswith(b"#") for line in done.stdout.splitlines())
    return {"commit": commit[1].decode(), "clean": is_clean}
