"""Scalars as lines of text in Burn's layout, in the order of the calls."""

from posixpath import join
from weakref import WeakValueDictionary

from aiotb.format import lines
from aiotb.format.points import Array, run_slices
from aiotb.pipeline.rows import Line, Parcel
from aiotb.pipeline.stream import Outlet, Stream
from aiotb.pipeline.writer import Setup
from aiotb.storage import Store, naming
from aiotb.storage.store import Appender


class _TextStream(Stream):
    def __init__(self, store: Store, path: str) -> None:
        super().__init__(store)
        self._target = path

    def _next_file(self) -> tuple[str, Appender, bytes]:
        return self._target, self.store.appender(self._target, exclusive=False), b""

    def _count_points(self, data: bytes) -> int:
        return data.count(b"\n")

    def write(self) -> None:
        super().write()
        self.release()  # every epoch has files of its own, so none is worth holding


class TextOutput:
    def __init__(self, setup: Setup, dirty: dict[Outlet, None]) -> None:
        self._setup, self._dirty = setup, dirty
        # By route and epoch. A stream lives for as long as it has something to write.
        self._streams: WeakValueDictionary[tuple[int, int | None], Stream] = WeakValueDictionary()

    def add(self, slots: Array, parcels: dict[int, Parcel], epochs: dict[str | None, int]) -> Array:
        """Returns which of the slots it took. The other records have no text form."""
        taken: Array = slots["parcel"] == 0
        taken[~taken] = [isinstance(parcels[at], Line) for at in slots["parcel"][~taken].tolist()]
        slots = slots.compress(taken)
        slots = slots.take(slots["route"].argsort(kind="stable"))
        for run in run_slices(slots["route"], slots["parcel"]):
            own = slots[run]
            stream = self._stream(int(own["route"][0]), epochs)
            if isinstance(line := parcels.get(int(own["parcel"][0])), Line):
                data = f"{line.text}\n".encode()
            else:
                data = lines.encode(own["value"], own["count"])
            # Beside event files, those do the counting.
            stream.add(data, len(own) if self._setup.options.output == "text" else 0)
            self._dirty[stream] = None
        return taken

    def _stream(self, route: int, epochs: dict[str | None, int]) -> Stream:
        store, options, routes, *_ = self._setup
        key = routes.by_id[route].key
        epoch = epochs.get(key.split, epochs.get(None))
        if (stream := self._streams.get((route, epoch))) is None:
            path = join(naming.rank_directory(options.rank), naming.text_path(key, epoch))
            stream = self._streams[route, epoch] = _TextStream(store, path)
        return stream
