"""`tensorboardX.SummaryWriter`, without tensorboardX."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from time import time
from typing import Any, Self

from aiotb import messages
from aiotb.format import media
from aiotb.format.media.graphs import openvino_nodes
from aiotb.format.media.images import image_with_boxes
from aiotb.integrations.summary_writer.methods import MediaWriter
from aiotb.integrations.summary_writer.targets import Take, take_scalar, torch_step
from aiotb.settings import inputs
from aiotb.settings.options import OnError
from aiotb.storage import StorageOptions

__all__ = ["SummaryWriter"]

_UNUSUAL = re.compile(r"[^\w./-]")


@lru_cache(maxsize=1 << 16)
def _clean(tag: str) -> str:
    """The tag as tensorboardX stores it. The session will refuse one that is no string."""
    return _UNUSUAL.sub("_", tag).lstrip("/") if isinstance(tag, str) else tag


class SummaryWriter(MediaWriter):
    """tensorboardX's class: the same methods, parameters, directories and tags.

    In the tag of a scalar, a histogram, a picture or a video, any character but letters, digits,
    "-", "." and "/" becomes "_".
    """

    _stock_module = "tensorboardX.writer"
    _event_module = "tensorboardX.proto.event_pb2"

    def __init__(
        self,
        logdir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        write_to_disk: bool = True,
        log_dir: str | os.PathLike[str] | None = None,
        comet_config: Mapping[str, Any] | None = None,
        *,
        flush_on_sigterm: bool = True,
        storage_options: StorageOptions | None = None,
        on_error: OnError = "raise",
    ) -> None:
        """Open `logdir`, as `aiotb.SummaryWriter` does. Nothing is ever sent to Comet."""
        if comet_config is not None and not comet_config.get("disabled"):
            messages.warn("aiotb ignores comet_config, and sends nothing to Comet", RuntimeWarning)
        super().__init__(
            logdir or log_dir,
            comment,
            purge_step,
            max_queue,
            flush_secs,
            filename_suffix,
            flush_on_sigterm=flush_on_sigterm,
            write_to_disk=write_to_disk,
            storage_options=storage_options,
            on_error=on_error,
        )
        self.scalar_dict: dict[str, list[list[Any]]] = {}
        self._default_step: Any = None
        self._default_walltime: float | None = None

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        display_name: str | None = "",
        summary_description: str | None = "",
    ) -> None:
        """Log one number. TensorBoard takes a chart's labels from its first point."""
        tag = _clean(tag)
        step = self._default_step if global_step is None else global_step
        walltime = self._default_walltime if walltime is None else walltime
        if display_name or summary_description:
            labels = {"display_name": display_name or "", "description": summary_description or ""}
            take = partial(take_scalar, scalar_value, **labels)
            self._record(tag, "scalar", take, step, walltime)
        elif walltime is not None:
            self._target().log_scalar(tag, scalar_value, step, walltime)
        elif not self._fast_path.try_scalar(tag, scalar_value, step, None, 1, time()):
            self._target().log_scalar(tag, scalar_value, step, None)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log each number in the sub-run `<main_tag>/<key>`, so that they share a chart.

        The points are also kept in `scalar_dict`, until `export_scalars_to_json` takes them.
        """
        step, walltime = self._with_defaults(global_step, walltime)
        walltime = time() if walltime is None else inputs.wall_time(walltime)
        values = {f"{main_tag}/{name}": value for name, value in tag_scalar_dict.items()}
        self._log_in_sub_runs(_clean(main_tag), values, step, walltime)
        kept_step = None if step is None else inputs.integer(torch_step(step))
        for sub_run, value in values.items():
            points = self.scalar_dict.setdefault(os.path.join(self.logdir, sub_run), [])
            points.append([walltime, kept_step, inputs.real(value)])

    def export_scalars_to_json(self, path: str | os.PathLike[str]) -> None:
        """Write and forget the points of `add_scalars`: `{sub-run: [[time, step, value], ...]}`."""
        Path(path).write_text(json.dumps(self.scalar_dict))
        self.scalar_dict = {}

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        name: str | os.PathLike[str] | None = None,
        global_step: Any = None,
    ) -> None:
        """Log one trial to a sub-run called `name`, by default the time."""
        if isinstance(metric_dict, Mapping):
            metric_dict = {_clean(tag): value for tag, value in metric_dict.items()}
        self._log_trial(hparam_dict, metric_dict, {}, name, global_step)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
        labels: str | Sequence[str] | None = None,
        *,
        rescale: float = 1,
    ) -> None:
        """Log a picture with a frame for each row of `box_tensor`: left, top, right, bottom."""
        options: dict[str, Any] = {"labels": labels, "rescale": rescale, "dataformats": dataformats}
        take = partial(image_with_boxes, img_tensor, box_tensor, **options)
        self._record(tag, "image", take, global_step, walltime)

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: Any = None,
        fps: float = 4,
        walltime: float | None = None,
        dataformats: str = "NTCHW",
    ) -> None:
        """Log a batch of clips as one animated GIF."""
        take = partial(media.video, vid_tensor, fps=fps, dataformats=dataformats)
        self._record(_clean(tag), "image", take, global_step, walltime)

    def add_onnx_graph(self, onnx_model_file: str | os.PathLike[str]) -> None:
        """Log the graph of the ONNX model in a file, which is read at the call."""
        self._log_onnx_file(onnx_model_file)

    def add_openvino_graph(self, xmlname: str | os.PathLike[str]) -> None:
        """Log the graph of the OpenVINO model in an XML file, which is read at the call."""
        self._record_untagged("graph", partial(media.graph, openvino_nodes(xmlname)))

    @contextmanager
    def use_metadata(
        self, *, global_step: Any = None, walltime: float | None = None
    ) -> Iterator[Self]:
        """Within the block, calls that give no step or no time get these.

        That holds for the writer's own methods, and not for those of its `file_writer`.
        """
        outer = self._default_step, self._default_walltime
        self._default_step, self._default_walltime = self._with_defaults(global_step, walltime)
        try:
            yield self
        finally:
            self._default_step, self._default_walltime = outer

    def _cleaned(self, tag: str) -> str:
        return _clean(tag)

    def _record(self, tag: str, kind: str, take: Take, step: Any, walltime: float | None) -> None:
        super()._record(tag, kind, take, *self._with_defaults(step, walltime))

    def _with_defaults(self, step: Any, walltime: float | None) -> tuple[Any, float | None]:
        return (
            self._default_step if step is None else step,
            self._default_walltime if walltime is None else walltime,
        )
