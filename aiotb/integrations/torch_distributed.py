"""Merging a reporter's windows across the ranks of a `torch.distributed` job."""

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from aiotb.training import Gather

__all__ = ["GlooGather"]

# Gloo's own timeout breaks a group for good, so it is only the last resort: callers stop waiting
# much sooner, and the group is still there when a rank that skipped a report makes its next one.
_GROUP_TIMEOUT = timedelta(hours=24)


class GlooGather(Gather):
    """A `Gather` over a Gloo group of its own, whatever backend training uses.

    Every rank makes it on the main thread, at the same point after `init_process_group`, and
    closes it before `destroy_process_group`. Making it blocks until all ranks have come.
    """

    def __init__(self, *, timeout: float = 10) -> None:
        if not dist.is_initialized():
            raise RuntimeError("call torch.distributed.init_process_group before GlooGather")
        super().__init__(self._all_gather_objects, rank=dist.get_rank(), timeout=timeout)
        # On the default group, our collectives would pair with those of training.
        self._group = dist.new_group(backend="gloo", timeout=_GROUP_TIMEOUT)

    def _all_gather_objects(self, own: object) -> list[Any]:
        gathered: list[Any] = [None] * dist.get_world_size(self._group)
        dist.all_gather_object(gathered, own, group=self._group)
        return gathered
