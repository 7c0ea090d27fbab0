"""Scalars as lines of text in Burn's layout, in the order of the calls.

Each key has one file for each epoch, with one line for each point. A line has no step, so nothing
here is sorted, hidden or superseded: a resumed run simply goes on in the same files.
"""

from posixpath import join
from weakref import WeakValueDictionary

from aiotb.format import lines
from aiotb.format.points import Array, run_slices
from aiotb.pipeline.shared.batch import Attachments, Line
from aiotb.pipeline.shared.setup import Setup
from aiotb.storage import Store, naming
from aiotb.storage.store import Appender
from aiotb.writing.outputs import AppendOutput, Pending


class _TextFile(AppendOutput):
    def __init__(self, store: Store, path: str, pending: Pending) -> None:
        super().__init__(store, pending)
        self._target = path

    def _next_file(self) -> tuple[str, Appender, bytes]:
        return self._target, self.store.appender(self._target, exclusive=False), b""

    def _count_points(self, data: bytes) -> int:
        return data.count(b"\n")

    def write(self) -> None:
        super().write()
        self.release()  # every epoch has files of its own, so none is worth holding


class TextFiles:
    def __init__(self, setup: Setup, pending: Pending) -> None:
        self._setup, self._pending = setup, pending
        # By route and epoch. An output lives for as long as it has something to write.
        self._outputs: WeakValueDictionary[tuple[int, int | None], AppendOutput] = (
            WeakValueDictionary()
        )

    def add(self, slots: Array, attachments: Attachments, epochs: dict[str | None, int]) -> Array:
        """Add the scalars and the lines, and say which slots those are. No others can be text."""
        is_attached = slots["token"] != 0
        tokens = slots["token"][is_attached].tolist()
        taken: Array = ~is_attached
        taken[is_attached] = [isinstance(attachments[token], Line) for token in tokens]
        slots = slots.compress(taken)
        slots = slots.take(slots["route"].argsort(kind="stable"))
        for run in run_slices(slots["route"], slots["token"]):
            own = slots[run]
            output = self._output(int(own["route"][0]), epochs)
            line = attachments.get(int(own["token"][0]))
            if isinstance(line, Line):
                data = f"{line.text}\n".encode(errors="backslashreplace")
            else:
                data = lines.encode(own["value"], own["count"])
            # Beside event files, those do the counting.
            output.add(data, len(own) if self._setup.options.output == "text" else 0)
        return taken

    def _output(self, route: int, epochs: dict[str | None, int]) -> AppendOutput:
        store, options, keys, *_ = self._setup
        key = keys.claims[route].key
        epoch = epochs.get(key.split, epochs.get(None))
        output = self._outputs.get((route, epoch))
        if output is None:
            path = join(naming.rank_directory(options.rank), naming.text_path(key, epoch))
            output = self._outputs[route, epoch] = _TextFile(store, path, self._pending)
        return output
