"""Collecting one report from every rank, without ever holding up training for long.

Collectives pair up by call order, so each offer carries a label that begins with its step. Where
labels differ, a rank has skipped a report: the lowest offer is given up and the others are made
again, which brings the ranks back in step. Where they agree, a second round asks whether every
caller is still waiting. So all ranks get the result or none does, and they can act on it alike.

The collectives run on the gather's own thread, since nothing can interrupt one. The caller only
makes an offer and waits for it, and either side may then claim the offer, but never both.
"""

import atexit
import math
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, Self

from aiotb.errors import ClosedError
from aiotb.messages import training_log as log
from aiotb.pipeline.caller.waiting import Operation, Wait
from aiotb.pipeline.shared.lockless import Flag
from aiotb.settings import inputs

_GOODBYE = (math.inf, "")
_MOST_TIMEOUTS = 2  # in a row; after that nobody waits until the missing rank is heard from


class Offer:
    """This rank's part of one report. It is settled when the thread is done with it."""

    def __init__(self, label: tuple[float, str], part: object) -> None:
        self.label, self.part = label, part
        self.parts: Sequence[Any] | None = None  # every rank's, once they are agreed on
        self.settled = Flag()
        self.abandoned = False
        self._unclaimed = threading.Lock()

    def claim(self) -> bool:
        """True for the first to ask: the thread to deliver it, or the caller to abandon it."""
        return self._unclaimed.acquire(blocking=False)


class Gather:
    """Lets a reporter or a preset merge its windows across ranks.

    `all_gather` is a blocking collective, such as mpi4py's `allgather`, that takes one object and
    returns every rank's. A thread of this gather calls it, and nothing else may use its group.
    A report that some rank has not joined within `timeout` seconds keeps its local values.
    """

    def __init__(
        self, all_gather: Callable[[Any], Sequence[Any]], *, rank: int, timeout: float = 10
    ) -> None:
        if not callable(all_gather):
            raise TypeError(f"all_gather must be a function, not {all_gather!r}")
        timeout = inputs.real(timeout, "timeout")
        if not 0 < timeout <= threading.TIMEOUT_MAX:
            raise ValueError(f"the timeout must be a finite time above 0 seconds, not {timeout}")
        self.rank = inputs.integer(rank, "rank", lowest=0)
        """This process's rank. Only rank 0 writes what was gathered."""
        self._all_gather, self._timeout = all_gather, timeout
        self._offers: SimpleQueue[Offer] = SimpleQueue()
        self._timeouts = 0
        self._ended: str | None = None  # why nothing more can be gathered
        self._closed = self._warned = False
        self._thread = threading.Thread(target=self._serve, name="aiotb-gather", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the ranks that wait for this one. Blocks for `timeout` at most."""
        if not self._closed:
            self._closed = True
            atexit.unregister(self.close)
            self._offers.put(Offer(_GOODBYE, None))
            self._thread.join(self._timeout)

    def _serve(self) -> None:
        while True:
            offer = self._offers.get()
            try:
                if not self._ended:
                    self._exchange(offer)
            except Exception as error:  # a group that has failed once cannot be trusted to pair
                self._ended = f"the group failed ({error})"
            self._timeouts = 0
            offer.settled.set()
            if offer.label == _GOODBYE:
                return

    def _exchange(self, offer: Offer) -> None:
        """Repeat the collective until all labels agree, or until this offer must be given up."""
        while True:
            labels, parts = zip(*self._all_gather((offer.label, offer.part)), strict=True)
            if _GOODBYE in labels:
                self._ended = f"rank {labels.index(_GOODBYE)} has left"
                return
            if len(set(labels)) == 1:
                is_still_waiting = offer.claim()
                if all(self._all_gather(is_still_waiting)):
                    offer.parts = parts
                return
            if offer.label == min(labels) or offer.abandoned:
                return


def make_offer(gather: Gather, step: int, what: str, part: object) -> Offer:
    """Hand this rank's part of a report to the gather's thread. It does not wait."""
    if gather._closed:
        raise ClosedError("the gather is closed: close it after whatever reports through it")
    offer = Offer((step, what), part)
    gather._offers.put(offer)
    return offer


def wait_for_parts(gather: Gather, offer: Offer) -> Operation[None]:
    """Wait until `offer.parts` is set, or give the offer up when the timeout has passed."""
    if gather._timeouts < _MOST_TIMEOUTS:
        yield Wait(offer.settled, gather._timeout)
    if not offer.settled.is_set and offer.claim():
        offer.abandoned = True
        gather._timeouts += 1
    else:  # it is settled, or the thread has claimed it and is in its last round
        yield Wait(offer.settled, gather._timeout)
    if offer.parts is None and not gather._warned:
        gather._warned = True
        log.warning(
            "Rank %d could not gather step %d: %s. Such reports hold local values, and early "
            "stopping passes over them. Every rank must report at the same steps.",
            gather.rank,
            offer.label[0],
            gather._ended or "a rank skipped it or came too late",
        )
