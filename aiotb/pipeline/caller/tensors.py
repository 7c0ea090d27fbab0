"""`defer_tensors`: copying a number on its device, so that the call need not wait for the device.

The writer fetches all the copies of a batch at once, in `writer/tensors.py`. One bad value would
make that whole fetch fail, so a doubtful value is not deferred: it is read, or refused, at the
call. Neither framework is imported here; whoever holds its arrays has done that.
"""

import sys
from typing import Any

import numpy as np

from aiotb.pipeline.shared.batch import DeferredValue

_DEVICES = ("cpu", "cuda")  # the kinds whose rules for threads and streams the writer follows
_compiler_is_told = False


def defer(value: Any) -> DeferredValue | None:
    """A copy of one real number in a torch or JAX array, or None if `value` is anything else."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(value, torch.Tensor):
        _stay_uncompiled()
        return _defer_torch(value.detach(), torch)
    if jax and isinstance(value, jax.Array):
        return _defer_jax(value, jax)
    return None


def _stay_uncompiled() -> None:
    """Have `torch.compile` run aiotb's code as it is, where a compiled function logs.

    The compiler follows a function into all that it calls, and cannot model the channel.
    """
    global _compiler_is_told
    if not _compiler_is_told and "torch._dynamo.trace_rules" in sys.modules:
        sys.modules["torch._dynamo.trace_rules"].add("aiotb")
        _compiler_is_told = True


def _defer_torch(tensor: Any, torch: Any) -> DeferredValue | None:
    is_plain = type(tensor) is torch.Tensor and tensor.layout is torch.strided
    is_one_real = tensor.numel() == 1 and not (tensor.is_complex() or tensor.is_quantized)
    if not (is_plain and is_one_real and tensor.device.type in _DEVICES):
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # it dies with its `vmap` or `grad`
        return None
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        raise ValueError("a tensor has no value while a CUDA graph is captured: log it later")
    # The copy is queued on the caller's stream, so it runs before any later change made there.
    copy = tensor.reshape(()).clone()
    copied = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None
    return DeferredValue(copy, "torch", (tensor.device, tensor.dtype), copied)


def _defer_jax(array: Any, jax: Any) -> DeferredValue | None:
    kinds = (np.floating, np.integer, np.bool_)
    if array.size != 1 or not any(jax.dtypes.issubdtype(array.dtype, kind) for kind in kinds):
        return None
    copy = array.copy()  # JAX's arrays never change, but a jitted step may be donated this one
    return None if isinstance(copy, jax.core.Tracer) else DeferredValue(copy, "jax")
