"""A run as `watch` holds it between two looks.

Most runs of a sweep have ended, and for those only the thinned curves are kept. A run that is seen
to grow keeps its points, so that each later look reads only its new bytes. It lets go of them once
it has ended, so the memory of a long watch depends on the runs that are going on at one time.
"""

from collections.abc import Sequence
from time import monotonic

from aiotb.cli.charts import Curve
from aiotb.format.points import Key
from aiotb.reading.cache import Cache
from aiotb.reading.finding import Found
from aiotb.reading.opened import OpenRun

# Other loggers record no ending. Such a run is taken to have ended after this many idle seconds.
_LONGEST_PAUSE = 600


class Watched:
    def __init__(self, found: Found, patterns: list[str] | None) -> None:
        self.path = found.store.location
        self._found, self._patterns = found, patterns
        self._cache: Cache | None = None
        self._snapshot: OpenRun | None = None
        self._curves: dict[Key, Curve] = {}
        self._width = 0
        self._changed_at = monotonic()
        self.keys = self.opened().keys("scalar", patterns)
        self._read_status()

    def opened(self) -> OpenRun:
        """The run as it was last listed. It holds on to what it reads, so it is not kept."""
        return OpenRun(*self._found)

    def update(self, found: Found) -> None:
        """Take in a new listing. If storage fails, the next call tries again."""
        has_changed = found.sizes != self._found.sizes
        if has_changed:
            self._follow(found)
        if has_changed or self.status == "running":  # a run that is killed changes no file
            self._read_status()
        if not has_changed and self._has_ended():  # the last look drew its last points
            self._cache = self._snapshot = None

    def curves(self, keys: Sequence[Key], width: int) -> dict[Key, Curve]:
        """These keys' curves, thinned for a terminal of this width."""
        if width != self._width:
            self._width, self._curves = width, {}
        missing = [key for key in keys if key not in self._curves]
        if missing:
            run = self._snapshot or self.opened()
            self._curves |= {key: Curve.of(run.scalars(*key, x="step"), width) for key in missing}
        return self._curves

    def _has_ended(self) -> bool:
        if self.status == "unknown":
            return monotonic() - self._changed_at > _LONGEST_PAUSE
        return self.status != "running"

    def _follow(self, found: Found) -> None:
        """Read the new bytes of the files that may hold a key that matches."""
        self._cache = self._cache or Cache(is_live=True)
        self._snapshot = OpenRun(*found, cache=self._cache)
        self.keys = self._snapshot.keys("scalar", self._patterns)
        self._found, self._curves = found, {}
        self._changed_at = monotonic()

    def _read_status(self) -> None:
        run = self.opened()
        self.status: str = run.status
        self.error: str | None = run.error
