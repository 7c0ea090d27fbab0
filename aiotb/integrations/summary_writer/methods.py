"""The methods that torch's and tensorboardX's `SummaryWriter` have in common."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from aiotb.format import media
from aiotb.format.media.embeddings import embedding
from aiotb.format.media.extras import require
from aiotb.format.media.graphs import nodes_of
from aiotb.format.media.histograms import STANDARD_EDGES, counted_histogram, torch_buckets
from aiotb.format.media.images import drawn
from aiotb.format.media.meshes import mesh
from aiotb.format.media.pr_curves import counted_pr_curve
from aiotb.format.media.scalars import ChartLayout, chart_layout
from aiotb.integrations.summary_writer.core import WriterCore
from aiotb.integrations.summary_writer.targets import torch_step
from aiotb.pipeline.caller.packing import instruction
from aiotb.pipeline.shared.batch import Entry
from aiotb.settings import inputs
from aiotb.settings.inputs import naming_the_key
from aiotb.storage import naming

_MOST_THRESHOLDS = 127  # torch's cap on a PR curve
_ESCAPED_SEPARATORS = str.maketrans({"%": "%25", "/": "%2f", "\\": "%5c"})


class MediaWriter(WriterCore):
    """Each call checks and copies its data. Encoding and writing happen on another thread."""

    default_bins: list[float] = STANDARD_EDGES.tolist()
    """The edges that `bins="tensorflow"` stands for."""

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Log Markdown, under `<tag>/text_summary`."""
        take = partial(media.text, text_string)
        self._record(tag + "/text_summary", "text", take, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log the distribution of `values`. `bins` may be anything `numpy.histogram` takes.

        NaN and infinities are left out, with a warning. Unlike in torch, a value beyond ±9.9e19 is
        counted, in an outer bucket.
        """
        is_standard = self.default_bins is MediaWriter.default_bins
        if isinstance(bins, str) and bins == "tensorflow" and not is_standard:
            bins = self.default_bins
        take = partial(
            media.histogram, values, bins=bins, max_bins=max_bins, bucketing=torch_buckets
        )
        self._record(self._cleaned(tag), "histogram", take, global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log a histogram that is already counted. Each limit is its bucket's upper edge."""
        take = partial(
            counted_histogram, (min, max, num, sum, sum_squares), bucket_limits, bucket_counts
        )
        self._record(tag, "histogram", take, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log a picture. `uint8` runs from 0 to 255, and any other type from 0 to 1."""
        take = partial(media.image, img_tensor, dataformats=dataformats)
        self._record(self._cleaned(tag), "image", take, global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of pictures as one grid, eight to a row.

        As in tensorboardX, `dataformats` may instead describe each picture of a list.
        """
        if isinstance(img_tensor, list) and "N" not in dataformats.upper():
            dataformats = "N" + dataformats
        take = partial(media.image, img_tensor, dataformats=dataformats)
        self._record(self._cleaned(tag), "image", take, global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a matplotlib figure, or a list of them, as a picture.

        It is drawn at the call, and keeps its canvas. A list is padded to its largest figure.
        """
        with naming_the_key(tag):
            pictures = drawn(figure, close=close).transpose(0, 3, 1, 2)
        if isinstance(figure, list | tuple):
            self.add_image(tag, pictures, global_step, walltime, dataformats="NCHW")
        else:
            self.add_image(tag, pictures[0], global_step, walltime, dataformats="CHW")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: float = 44100,
        walltime: float | None = None,
    ) -> None:
        """Log mono or stereo sound, with samples from -1 to 1.

        `int16` stays as it is, and other types are clipped in silence.
        """
        take = partial(media.audio, snd_tensor, sample_rate=sample_rate)
        self._record(tag, "audio", take, global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log the precision-recall curve of probabilities, at up to 127 thresholds.

        Predictions outside 0 to 1 are left out, with a warning.
        """
        thresholds = min(num_thresholds, _MOST_THRESHOLDS)
        take = partial(
            media.pr_curve, labels, predictions, num_thresholds=thresholds, weights=weights
        )
        self._record(tag, "PR curve", take, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log a curve that is already counted, so `num_thresholds` and `weights` do nothing."""
        positives = [true_positive_counts, false_positive_counts]
        negatives = [true_negative_counts, false_negative_counts]
        take = partial(counted_pr_curve, [*positives, *negatives, precision, recall])
        self._record(tag, "PR curve", take, global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log meshes, or without `faces` point clouds. Each part has shape (B, N, 3).

        Of RGBA colours, the three channels that TensorBoard draws are stored.
        """
        take = partial(mesh, vertices, colors, faces, config_dict)
        self._record(tag, "mesh", take, global_step, walltime)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Give the projector the rows of `mat`, each with an optional label and thumbnail.

        A tab, a newline or a blank in a label is escaped, and thumbnails may be any array. An
        earlier writer's embeddings stay in the index. Over two million values are formatted at the
        call.
        """
        with naming_the_key(tag):
            if not isinstance(global_step, str | float):  # it only labels the embedding
                global_step = inputs.integer(torch_step(global_step))
            step = str(global_step).zfill(5)
            parts = (part.translate(_ESCAPED_SEPARATORS) for part in (step, tag))
            folder = naming.sub_run("/".join(parts))
            files = embedding(f"{tag}:{step}", folder, mat, metadata, metadata_header, label_img)
        self._session.put_blocking(Entry.joined([instruction(file) for file in files]))

    def add_graph(
        self,
        model: Any,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Log the graph of a torch module, traced at the call. `verbose` prints its nodes.

        Each submodule's mode and the CPU's random state are restored. Unlike torch's graph, this
        one has dtypes and no empty profile. A list of `aiotb.Node` needs no torch.
        """
        nodes = nodes_of(model, input_to_model, strict=use_strict_trace)
        if verbose:
            print(
                *(f"{each.name} = {each.op}({', '.join(each.inputs)})" for each in nodes), sep="\n"
            )
        self._record_untagged("graph", partial(media.graph, nodes))

    def add_custom_scalars(self, layout: ChartLayout) -> None:
        """Lay out charts: `{category: {title: ["Multiline" or "Margin", tags]}}`."""
        self._record_untagged("layout", partial(chart_layout, layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart with a line for each tag."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart of three tags: a value, and the lower and upper edges of its band."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def _cleaned(self, tag: str) -> str:
        """The tag to store, for the kinds of record whose tags tensorboardX rewrites."""
        return tag

    def _log_onnx_file(self, path: str | os.PathLike[str]) -> None:
        model = require("onnx", extra="onnx").load(path, load_external_data=False)
        self._record_untagged("graph", partial(media.graph, model))
