"""The monitor's main thread. It wakes a few times a second and looks at the program.

C code that holds the interpreter blocks this thread together with the event loop, so the watcher
learns of such a block only by being late itself. It must therefore never be late for a reason of
its own, and it leaves all that may be slow, such as a driver or git, to other threads.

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
from aiotb.pipeline.monitor.console import Console
from aiotb.pipeline.monitor.loops import LoopProbe
from aiotb.pipeline.monitor.sampler import Sampler
from aiotb.pipeline.monitor.stalls import Blocks, Silences
from aiotb.pipeline.shared.batch import JournalNote
from aiotb.pipeline.shared.link import Link
from aiotb.pipeline.shared.lockless import Alarm
from aiotb.settings import ranks
from aiotb.settings.options import Monitor, Options
from aiotb.storage.threads import OwnThread, gevent_has_patched

_LOOKS_IN_A_PERIOD = 4  # so a block or a silence is noticed at most a quarter late
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.001, 1.0  # seconds
_LONGEST_GOODBYE = 2.0  # seconds that closing waits for the last sample and for git
_GIT_TIMEOUT = 30  # seconds


class Watcher:
    def __init__(self, settings: Monitor, link: Link, packer: Packer) -> None:
        self._settings, self._link = settings, link
        world = _world_of(link.setup.options)
        self._sampler = sampler = Sampler(link, packer, self._take_lag)
        self._blocks = Blocks(world.rank, sampler.last_step, sampler.tell)
        self._silences = Silences(world.rank, sampler.last_step, sampler.tell)
        self._console = Console(link.setup.store, world.rank) if settings.console else None
        self._loop: LoopProbe | None = None
        self._alarm = Alarm()
        self._logged = 0
        self._last_look = self._last_point = monotonic()
        self._is_silent = self._has_complained = False
        self._blocked_ping: float | None = None  # the one that a block keeps waiting
        jobs: dict[str, Callable[[], None]] = {
            "aiotb-origin": self._note_origin,
            "aiotb-monitor": self._watch,
            "aiotb-sampler": partial(sampler.run, settings.interval, world, self._safely),
        }
        if self._console:
            jobs["aiotb-console"] = partial(self._console.run, link.state, self._safely)
        self._threads = [OwnThread(partial(self._safely, job), name) for name, job in jobs.items()]

    def start(self) -> None:
        self.watch_running_loop()
        if self._console:
            self._console.listen()
        for thread in self._threads:
            thread.start()
        self._link.channel.before_take = self._see_batch
        self._link.before_last_batch.append(self._finish)

    def watch_running_loop(self) -> None:
        """Call this on a caller's thread. The first loop is watched for as long as it runs."""
        if self._loop is None or not self._loop.is_running:
            self._loop = LoopProbe.of_running_loop() or self._loop

    def _see_batch(self, slots: bytearray | memoryview) -> None:
        """This runs on the writer's thread. A flush also covers what has been printed."""
        self._sampler.note_last_step(slots)
        if self._console and self._link.requests:
            self._safely(self._console.save)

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
        while self._link.state.is_working:
            self._alarm.wait(max(0, self._next_look() - monotonic()))
            self._safely(self._look)
        self._safely(self._look)  # a block may have ended just before closing began
        if self._console:
            self._console.stop()
        if self._blocked_ping is not None:
            self._blocks.end(monotonic() - self._blocked_ping)
        self._silences.end(monotonic() - self._last_point)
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
        if self._loop is not None:
            self._look_at_loop(self._loop, min(due, self._last_look))
        self._look_for_silence()

    def _look_at_loop(self, loop: LoopProbe, due: float) -> None:
        if self._blocked_ping not in (None, loop.ping_due):
            self._blocked_ping = None
            self._blocks.end(loop.last_lag)
        loop.ping(due)
        ping, seconds = loop.ping_due, loop.blocked_for()
        if self._blocked_ping is not None:
            self._blocks.last(seconds)
        elif seconds >= self._settings.blocked_after:
            self._blocked_ping = ping
            self._blocks.begin(loop, seconds)
            self._last_look = monotonic()  # reading the stacks' source files is not the loop's lag

    def _look_for_silence(self) -> None:
        logged, now = self._sampler.points_of_the_program(), monotonic()
        seconds = now - self._last_point
        if logged != self._logged:
            self._logged, self._last_point, self._is_silent = logged, now, False
            self._silences.end(seconds)
        elif not self._is_silent and seconds >= self._settings.silent_after:
            self._is_silent = True
            self._silences.begin(self._loop, seconds)
            self._last_look = monotonic()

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


def _world_of(options: Options) -> ranks.Launch:
    if options.verbatim:
        return ranks.guessed()._replace(world_size=1)  # often only one rank has a `SummaryWriter`
    return ranks.Launch(options.rank, options.world_size)


def _git_state() -> dict[str, Any]:
    """The fields `commit` and `clean`; none if the working directory is in no git repository."""
    if gevent_has_patched("subprocess"):  # only the main thread can then start a program
        return {}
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
