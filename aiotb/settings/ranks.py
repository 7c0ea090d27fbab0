"""Which process of a distributed job this is.

A launcher says so in the environment. Where none does, a library may know. A library is asked only
if the program has already imported and initialised it, since initialising can wait for other ranks.
"""

import os
import sys
from typing import NamedTuple

MOST_RANKS = 10**9

# In order of trust: torchrun and mpirun are often started inside a SLURM allocation.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH and Intel MPI
    ("SLURM_PROCID", "SLURM_NTASKS"),
)
_MOST_PER_NODE = 1000


class Launch(NamedTuple):
    rank: int
    world_size: int  # 0 when unknown
    by_slurm: bool = False


def from_environment() -> Launch | None:
    """The launcher's answer, unless a library knows of a larger world or the launcher is unsure.

    A cluster may start one process on each node, which then spawns one for each device. Those
    inherit the variables of the outer, smaller world.
    """
    launch = _by_launcher()
    spawned = _by_library()
    if spawned:
        is_certain = launch and not launch.by_slurm and launch.world_size >= spawned.world_size
        return launch if is_certain else spawned
    if launch is None or launch.world_size < _number("WORLD_SIZE"):
        return _by_lightning() or launch
    return launch


def guessed() -> Launch:
    """For a `SummaryWriter`, which takes no rank and so must not fail for a bad variable."""
    try:
        return from_environment() or Launch(0, 1)
    except ValueError:
        return Launch(0, 1)


def world_size_of(rank: int) -> int:
    """The job's world size, if a launcher or a library agrees that this is that rank; else 0."""
    spawned = _by_library()
    if spawned and spawned.rank == rank:
        return spawned.world_size
    for rank_variable, world_size in _LAUNCHERS:
        if os.environ.get(rank_variable) == str(rank):
            return _number(world_size)
    return 0


def _by_launcher() -> Launch | None:
    for rank, world_size in _LAUNCHERS:
        if os.environ.get(rank):
            launch = Launch(_number(rank), _number(world_size))
            is_from_srun = rank == "PMI_RANK" and os.environ.get("SLURM_PROCID") == os.environ[rank]
            return launch._replace(by_slurm=rank == "SLURM_PROCID" or is_from_srun)
    return None


def _by_lightning() -> Launch | None:
    """Lightning's own launcher numbers the nodes, and the processes within each node.

    It does not say how many processes a node has. So a job that may span nodes gets ranks that
    differ but have gaps, such as 1002 for process 2 of node 1, in a world of unknown size.
    """
    world_size = _number("WORLD_SIZE")
    if not (os.environ.get("NODE_RANK") or (os.environ.get("LOCAL_RANK") and world_size > 1)):
        return None
    node, local = _number("NODE_RANK"), _number("LOCAL_RANK")
    per_node = _number("LOCAL_WORLD_SIZE")
    if per_node:
        return Launch(node * per_node + local, world_size)
    is_one_node = node == 0 and os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost")
    return Launch(node * _MOST_PER_NODE + local, world_size if is_one_node else 0)


def _by_library() -> Launch | None:
    answers = (ask() for ask in (_by_torch, _by_torch_xla, _by_jax))
    return next((launch for launch in answers if launch and launch.world_size > 1), None)


def _by_torch() -> Launch | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Launch(distributed.get_rank(), distributed.get_world_size())
    return None


def _by_torch_xla() -> Launch | None:
    runtime = sys.modules.get("torch_xla.runtime")
    if runtime and sys.modules["torch_xla"]._XLAC._xla_runtime_is_initialized():
        return Launch(runtime.process_index(), runtime.process_count())
    return None


def _by_jax() -> Launch | None:
    """`jax.process_index` starts JAX's backends, so until they run we read what it was told."""
    distributed = sys.modules.get("jax._src.distributed")
    if distributed and distributed.global_state.client is not None:
        return Launch(distributed.global_state.process_id, distributed.global_state.num_processes)
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge and bridge.backends_are_initialized():  # a TPU pod needs no `initialize`
        return Launch(bridge.process_index(), bridge.process_count())
    return None


def _number(variable: str) -> int:
    text = os.environ.get(variable) or "0"
    try:
        return max(0, int(text))  # launchers say -1 for "not distributed"
    except ValueError:
        raise ValueError(f"{variable}={text!r} is not a number: correct it or unset it") from None
