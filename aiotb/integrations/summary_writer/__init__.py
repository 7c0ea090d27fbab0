"""`torch.utils.tensorboard.SummaryWriter`, without torch or tensorboard.

- `core.py` opens, flushes and closes. `methods.py` adds the methods that tensorboardX has too.
- This file adds torch's own, as `integrations/tensorboardx.py` does for that library.
- `targets.py` carries a record to the session.
"""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from time import time
from typing import Any

from aiotb.format import media
from aiotb.format.media.images import image_with_boxes
from aiotb.format.media.tensors import tensor as tensor_draft
from aiotb.integrations.summary_writer.methods import MediaWriter
from aiotb.integrations.summary_writer.targets import take_scalar
from aiotb.pickles import public

__all__ = ["SummaryWriter"]


@public
class SummaryWriter(MediaWriter):
    """torch's class: the same methods, parameters, directories and tags.

    Each call checks and copies its data, then returns; encoding and writing happen on another
    thread. Arrays may come from NumPy, torch or JAX, or be lists.
    """

    _stock_module = "torch.utils.tensorboard.writer"
    _event_module = "tensorboard.compat.proto.event_pb2"

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
        *,
        display_name: str | None = None,
        summary_description: str | None = None,
    ) -> None:
        """Log one number, with `new_style` as a tensor. `read` always gives it back exactly.

        The last two parameters are tensorboardX's, and label the chart.

        With `double_precision`, TensorBoard gets a float32, since its default loader shows no
        double.
        """
        if new_style or display_name or summary_description:
            take = partial(
                take_scalar,
                scalar_value,
                display_name=display_name or "",
                description=summary_description or "",
                as_tensor=new_style,
            )
            self._record(tag, "scalar", take, global_step, walltime)
        elif walltime is not None:
            self._target().log_scalar(tag, scalar_value, global_step, walltime)
        elif not self._fast_path.try_scalar(tag, scalar_value, global_step, None, 1, time()):
            self._target().log_scalar(tag, scalar_value, global_step, None)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log each number as `main_tag` in a sub-run of its own, so that they share a chart."""
        prefix = main_tag.replace("/", "_")
        values = {f"{prefix}_{name}": value for name, value in tag_scalar_dict.items()}
        self._log_in_sub_runs(main_tag, values, global_step, walltime)

    def add_tensor(
        self, tag: str, tensor: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Store an array as it is. No dashboard draws it.

        Unlike torch's, float16 and uint8 can be read back. bfloat16 is stored as float32.
        """
        take = partial(tensor_draft, tensor)
        self._record(tag, "tensor", take, global_step, walltime)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: str | Sequence[str] | None = None,
    ) -> None:
        """Log a picture with a frame for each row of `box_tensor`: left, top, right, bottom.

        Labels that do not match the boxes in number are left out, with a warning.
        """
        take = partial(
            image_with_boxes,
            img_tensor,
            box_tensor,
            labels=labels,
            rescale=rescale,
            dataformats=dataformats,
        )
        self._record(tag, "image", take, global_step, walltime)

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: Any = None,
        fps: float = 4,
        walltime: float | None = None,
        *,
        dataformats: str = "NTCHW",
    ) -> None:
        """Log a batch of clips as one animated GIF.

        It needs Pillow and not moviepy, plays at 50 frames a second at most, and approximates a
        frame of over 256 colours.
        """
        take = partial(media.video, vid_tensor, fps=fps, dataformats=dataformats)
        self._record(tag, "image", take, global_step, walltime)

    def add_onnx_graph(self, prototxt: str | os.PathLike[str]) -> None:
        """Log the graph of the ONNX model in a file, which is read at the call.

        Weights and second outputs are drawn too, and names that begin with "/" go under "model/".
        """
        self._log_onnx_file(prototxt)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | os.PathLike[str] | None = None,
        global_step: Any = None,
        *,
        name: str | None = None,
    ) -> None:
        """Log one trial to a sub-run called `run_name` (or `name`), by default the time.

        A name that leads to the log directory itself, such as ".", makes no sub-run.

        `hparam_dict` may be any config. Nested names become "a/b", and objects their texts.
        """
        domains = hparam_domain_discrete or {}
        self._log_trial(hparam_dict, metric_dict, domains, run_name or name, global_step)
