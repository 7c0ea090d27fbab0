"""How one reporter or preset serves both loggers, the async one and the blocking one.

The reporter does its own work at the call, and *posts* the calls that it wants made of the logger.
`send` then makes them in order: at once for a blocking logger, and in a coroutine for an async one.
It all runs on the caller's thread.

A call that fails holds up no other: the first failure is raised once all are made. A call that is
cancelled has logged nothing, so it stays first in the outbox for the next `send`.
"""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import time
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import anyio

from aiotb.loggers.calls import Calls, Done
from aiotb.pipeline.caller import awaiting
from aiotb.pipeline.caller.waiting import Operation, block
from aiotb.training.gather import Gather, make_offer, wait_for_parts

if TYPE_CHECKING:
    from aiotb.queries.runs import Run

T = TypeVar("T")


class _AsyncCall:
    """What a call of an async logger returned, as something that an operation can wait for."""

    def __init__(self, result: Awaitable[object], outbox: "Outbox[Any]") -> None:
        self._result, self._outbox = result, outbox

    def __await__(self) -> Generator[Any, None, None]:
        with self._outbox.putting_off_failure():
            yield from self._result.__await__()

    def block(self) -> None:
        """Give the call up, since there is no event loop to run it."""
        if inspect.iscoroutine(self._result):
            self._result.close()


class Outbox(Generic[Done]):
    """The calls that one reporter or preset still has to make of its logger, in order."""

    def __init__(self, logger: Calls[Done, Any], gather: Gather | None) -> None:
        if not hasattr(logger, "scalars"):
            raise TypeError(f"expected a Logger or a SyncLogger, not {logger!r}")
        if not isinstance(gather, Gather | None):
            raise TypeError(f"gather must be a Gather, which can wrap a function, not {gather!r}")
        self._logger = cast(Any, logger)  # each logger has `flush` and `read` of its own
        self.gather = gather
        self.is_async = inspect.iscoroutinefunction(self._logger.flush)
        self._calls: deque[Callable[[], Any]] = deque()
        self._failure: Exception | None = None
        self._pacer = awaiting.Pacer()
        self._turn = anyio.Lock()  # two tasks that sent at once would reorder the calls
        # What to return in place of `send()` when nothing was posted.
        self.idle = cast(Callable[[], Done], self._pass_the_time if self.is_async else lambda: None)

    def post(self, call: Callable[..., Any], *args: Any, **options: Any) -> None:
        """Make a call later, and again if it is cancelled. Its arguments must not change."""
        self._calls.append(partial(call, *args, **options))

    def adopt(self, begun: Done) -> None:
        """Wait for a call that has taken its input already. If cancelled, it is not repeated."""
        if begun is not None:
            only_once = iter([begun])
            self._calls.append(lambda: next(only_once, None))

    def post_gathered(
        self, step: int, what: str, part: T, use: Callable[[Sequence[T], bool], None]
    ) -> None:
        """Gather `part` from every rank, then call `use` with the parts and True.

        If the gather fails, `use` gets this rank's part alone and False. What `use` posts goes
        ahead of all that was posted after this call.
        """
        gather = self.gather
        if gather is None:
            use([part], True)
            return
        offer = make_offer(gather, step, what, part)

        def use_parts() -> None:
            if offer.parts is None:
                use([part], False)
            else:
                use(offer.parts, True)

        self.post(wait_for_parts, gather, offer)
        self.post(self._post_first, use_parts)

    @contextmanager
    def putting_off_failure(self) -> Iterator[None]:
        """An exception ends this block alone, and is raised at the end of the next sending."""
        try:
            yield
        except Exception as failure:
            self._failure = self._failure or failure

    def send(self) -> Done:
        """Make the posted calls. Cancelled, it keeps the rest for the next time."""
        return cast(Done, self.send_and_return(None))

    def send_and_return(self, result: object) -> Any:
        """As `send`, but the call, or awaiting it, gives `result`."""
        if self.is_async:
            return self._send_async(result)
        self.send_blocking()
        return result

    def send_blocking(self) -> None:
        """Calls that were posted for an async logger cannot be made this way, and are given up."""
        block(self._make_calls())
        self._raise_failure()

    async def send_despite_cancellation(self) -> None:
        """Make all the posted calls, and only then raise a cancellation that came meanwhile."""
        cancellation = await awaiting.outlast_cancellation(self._make_calls_in_turn)
        if cancellation is not None:
            raise cancellation
        self._raise_failure()

    def ask(self, question: Callable[["Run"], object], *, raw: bool = False) -> Any:
        """Send and flush, then answer from the run, keeping that reading off any event loop."""
        if self.is_async:
            return self._ask_async(question, raw)
        self.send()
        return question(self._logger.read(raw=raw))

    def _make_calls(self) -> Operation[None]:
        """A posted call may finish at once, return an operation, or return an awaitable."""
        while self._calls:
            call = self._calls.popleft()
            try:
                with self.putting_off_failure():
                    result = call()
                    if inspect.isgenerator(result):
                        yield from result
                    elif inspect.isawaitable(result):
                        yield _AsyncCall(result, self)
            except GeneratorExit:
                if self.is_async:  # the call was cancelled, so it has logged nothing
                    self._calls.appendleft(call)
                raise

    async def _make_calls_in_turn(self) -> None:
        async with self._turn:
            await awaiting.perform(self._make_calls())

    async def _send_async(self, result: T) -> T:
        await self._make_calls_in_turn()
        self._raise_failure()
        return result

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    async def _ask_async(self, question: Callable[["Run"], T], raw: bool) -> T:
        await self._send_async(None)
        run = await self._logger.read(raw=raw)
        return await anyio.to_thread.run_sync(question, run)

    async def _pass_the_time(self) -> None:
        """Let other tasks run as often as a logging call would."""
        if not self._pacer.slice_start <= time() < self._pacer.slice_end:
            await self._pacer.yield_if_due()

    def _post_first(self, posting: Callable[[], None]) -> None:
        """Run `posting`, and put the calls that it posts ahead of those that are waiting."""
        later, self._calls = self._calls, deque()
        try:
            posting()
        finally:
            self._calls.extend(later)
