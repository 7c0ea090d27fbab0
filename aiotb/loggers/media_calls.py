"""Both loggers' calls for records other than scalars: histograms, text, pictures and so on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any, Generic, TypeVar

from aiotb.format.draft import Draft
from aiotb.pipeline.caller.session import Session
from aiotb.pipeline.shared.batch import Entry
from aiotb.settings import inputs

Done = TypeVar("Done")


class MediaCalls(ABC, Generic[Done]):
    _session: Session

    @abstractmethod
    def _put(self, entry: Entry) -> Done: ...

    @abstractmethod
    def _put_made_aside(self, make: Callable[[], Entry]) -> Done:
        """Put an entry that is costly to make, keeping that work off any event loop."""

    def histogram(
        self,
        name: str,
        values: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        bins: Any = "tensorflow",
    ) -> Done:
        """Log the distribution of an array."""
        draft = partial(_media().histogram, values, bins=bins)
        return self._record(name, "histogram", draft, step, split, wall_time)

    def histograms(
        self,
        arrays: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        gradients: bool = True,
    ) -> Done:
        """Log a histogram of each array in a nested mapping, or each parameter of a torch module.

        A module's "fc.weight" is named "fc/weight", and its gradient "fc/weight/grad". All are
        accepted or, if the call raises or is cancelled, none.
        """
        if hasattr(arrays, "named_parameters"):
            arrays = _parameters_of(arrays, gradients)
        if not isinstance(arrays, Mapping):
            raise TypeError(
                f"histograms takes a mapping or a torch module, not {type(arrays).__name__}"
            )
        record = self._session.packer.record
        each = [
            record(name, "histogram", partial(_media().histogram, values), step, split, wall_time)
            for name, values in inputs.flattened(arrays)
        ]
        return self._put(Entry.joined(each))

    def table(
        self,
        name: str,
        rows: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
    ) -> Done:
        """Log a list of mappings, a mapping of columns or a DataFrame.

        A cell is a text, a number, a boolean or None. Texts are shown as written, not as Markdown.
        """
        return self._record(name, "table", partial(_media().table, rows), step, split, wall_time)

    def text(
        self,
        name: str,
        text: str,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
    ) -> Done:
        """Log a text, which TensorBoard shows as Markdown."""
        return self._record(name, "text", partial(_media().text, text), step, split, wall_time)

    def image(
        self,
        name: str,
        image: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        dataformats: str = "CHW",
    ) -> Done:
        """Log an image or a batch: uint8, or floats from 0 to 1."""
        draft = partial(_media().image, image, dataformats=dataformats)
        return self._record(name, "image", draft, step, split, wall_time)

    def figure(
        self,
        name: str,
        figure: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        close: bool = True,
    ) -> Done:
        """Log a matplotlib figure, which is drawn at the call."""
        draft = partial(_media().figure, figure, close=close)
        return self._record(name, "image", draft, step, split, wall_time)

    def video(
        self,
        name: str,
        frames: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        fps: float = 4,
        dataformats: str = "NTCHW",
    ) -> Done:
        """Log frames as an animated GIF."""
        draft = partial(_media().video, frames, fps=fps, dataformats=dataformats)
        return self._record(name, "image", draft, step, split, wall_time)

    def audio(
        self,
        name: str,
        samples: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        sample_rate: int = 44100,
    ) -> Done:
        """Log a sound, with samples from -1 to 1."""
        draft = partial(_media().audio, samples, sample_rate=sample_rate)
        return self._record(name, "audio", draft, step, split, wall_time)

    def pr_curve(
        self,
        name: str,
        labels: Any,
        predictions: Any,
        step: Any,
        *,
        split: str | None = None,
        wall_time: float | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
    ) -> Done:
        """Log a precision-recall curve of probabilities."""
        options = {"num_thresholds": num_thresholds, "weights": weights}
        draft = partial(_media().pr_curve, labels, predictions, **options)
        return self._record(name, "precision-recall curve", draft, step, split, wall_time)

    def graph(self, model: Any, inputs: Any = None) -> Done:
        """Log a graph: a torch module with sample `inputs`, an ONNX model, or `Node`s.

        `Logger` traces a module on a worker thread, so leave the module alone until the call
        returns.
        """
        draft = partial(_media().graph, model, inputs)
        return self._put_made_aside(partial(self._session.packer.untagged, "graph", draft))

    def _record(
        self,
        name: str,
        kind: str,
        draft: Callable[[], Draft],
        step: Any,
        split: Any,
        wall_time: Any,
    ) -> Done:
        return self._put(self._session.packer.record(name, kind, draft, step, split, wall_time))


def _parameters_of(module: Any, gradients: bool) -> dict[str, Any]:
    arrays = {}
    for dotted, parameter in module.named_parameters():
        if parameter.numel():
            arrays[name := dotted.replace(".", "/")] = parameter
            if gradients and parameter.grad is not None:
                arrays[f"{name}/grad"] = parameter.grad
    return arrays


def _media() -> ModuleType:
    """Loaded on demand: most programs log scalars alone."""
    from aiotb.format import media

    return media
