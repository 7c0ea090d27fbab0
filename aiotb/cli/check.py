"""`aiotb check`."""

import contextlib
import html
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from time import monotonic, sleep, strftime
from typing import Annotated

import typer
from rich.text import Text

from aiotb.cli import flags, terminal
from aiotb.format.escapes import printable
from aiotb.format.secrets import masked
from aiotb.queries.checking import Findings, findings_of
from aiotb.queries.conditions import parsed
from aiotb.queries.following import Follower, News
from aiotb.render.tables import plain
from aiotb.render.wording import counted

_SHORTEST_REST, _LONGEST_REST = 1.0, 60.0  # seconds between two looks
_REST_PER_WORK = 20
_COMMAND_TIMEOUT = 30.0  # seconds
_COMMANDS_AT_ONCE = 8


def check(
    paths: flags.Paths,
    where: flags.Where = None,
    health: Annotated[
        bool,
        typer.Option("--health", help="Also fail if a run failed, was killed or has diverged."),
    ] = False,
    stale: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="As --health, and if a running rank is silent this long."
        ),
    ] = None,
    follow: Annotated[
        bool,
        typer.Option("--follow", "-f", help="As --health, but tell each new problem until Ctrl-C."),
    ] = False,
    command: Annotated[
        str | None,
        typer.Option(
            "--exec",
            metavar="COMMAND",
            help="With --follow, a shell command that gets each new problem as JSON on its input.",
        ),
    ] = None,
    as_json: flags.AsJson = False,
) -> int:
    """Find damaged files and, with --health, runs in trouble.

    Either makes the exit status 1. Late points and NaN are only noted.
    """
    if command is not None and not follow:
        raise ValueError("--exec needs --follow")
    if follow:
        follower = Follower(paths, parsed(where or ()), stale)
        with contextlib.suppress(KeyboardInterrupt), contextlib.closing(_Command(command)) as tell:
            _follow(follower, tell, as_json)
        return 0
    found = findings_of(flags.runs_at(paths, where), health, stale, terminal.survey).values()
    if as_json:
        terminal.print_json([asdict(findings) | {"ok": findings.ok} for findings in found])
    else:
        with_health = health or stale is not None
        lines = (line for findings in found for line in _lines(findings, with_health))
        terminal.console().print(Text("\n").join(lines), soft_wrap=True)
    return int(not all(findings.ok for findings in found))


def _lines(findings: Findings, with_health: bool) -> list[Text]:
    damage = findings.damage
    states = [counted(findings.files, "event file")] if findings.files else []
    states.append(f"damage in {counted(len(damage), 'place')}" if damage else "no damage")
    if with_health:
        states.append("NOT healthy" if findings.problems else "healthy")
    return [
        plain(f"{findings.name}: {', '.join(states)}", "bold"),
        *(plain(f"  {fault}", "red") for fault in [*findings.problems, *damage]),
        *(plain(f"  {note}", "yellow") for note in findings.notes),
    ]


def _follow(follower: Follower, command: "_Command", as_json: bool) -> None:
    is_failing = has_begun = False
    while True:
        began = monotonic()
        try:
            found, is_failing = follower.look(), False
        except OSError as error:
            if not is_failing:
                terminal.say(f"warning: {masked(str(error))}; trying again")
            found, is_failing = [], True
        for news in found:
            when = "earlier" if news.is_old else strftime("%Y-%m-%d %H:%M:%S")
            line = printable(f"{when}  {news.run}: {news.account}")
            print(_as_json(news) if as_json else line, flush=True)
            if not news.is_old:
                command.start(news)
        if not (has_begun or is_failing):
            has_begun = True
            terminal.say("following; Ctrl-C ends it")
        sleep(min(_LONGEST_REST, max(_SHORTEST_REST, _REST_PER_WORK * (monotonic() - began))))


def _as_json(news: News) -> str:
    """A chat reads "<!channel>" and "<url|words>" in a text as markup, unless they are escaped."""
    text = html.escape(printable(f"{news.run}: {news.account}"), quote=False)
    fields = {"run": news.run, "path": masked(news.path), "problem": news.problem, "text": text}
    return json.dumps(fields)


class _Command:
    """Runs the user's command for each problem, on threads, so that a hang stops nothing."""

    def __init__(self, line: str | None) -> None:
        self._line = line
        self._pool = ThreadPoolExecutor(_COMMANDS_AT_ONCE, "aiotb-exec")
        self._running: set[subprocess.Popen[bytes]] = set()
        self._is_closed = False

    def start(self, news: News) -> None:
        if self._line is not None:
            self._pool.submit(self._run, self._line, news)

    def close(self) -> None:
        self._is_closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        for process in self._running.copy():
            _kill(process)

    def _run(self, line: str, news: News) -> None:
        try:
            status = self._status_of(line, f"{_as_json(news)}\n".encode())
            failure = status and f"exited with {status}"
        except subprocess.TimeoutExpired:
            failure = f"was stopped after {_COMMAND_TIMEOUT:g} s"
        except OSError as error:
            failure = f"could not be started: {error}"
        if failure and not self._is_closed:
            terminal.say(f"warning: the command for {news.run} {failure}")

    def _status_of(self, line: str, data: bytes) -> int:
        """What it prints goes to standard error, so that ours stays one line for each problem."""
        with subprocess.Popen(
            line, shell=True, stdin=subprocess.PIPE, stdout=2, start_new_session=True
        ) as process:
            self._running.add(process)
            try:
                process.communicate(data, _COMMAND_TIMEOUT)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise
            finally:
                self._running.discard(process)
        return process.returncode


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End the shell, and whatever it has started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
