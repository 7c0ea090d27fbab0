"""Files of a run that are written whole, such as the embedding projector's.

A side file is rendered from what the file holds already, so that an index can gain an entry. The
result is kept until it is stored: rendering again after a failed write might add the entry twice.
"""

from collections import deque

from aiotb.format.draft import SideFile
from aiotb.storage import Store
from aiotb.writing.outputs import Output


class SideFiles(Output):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: deque[SideFile] = deque()
        self._rendered: bytes | None = None

    def add(self, file: SideFile) -> None:
        self._waiting.append(file)
        self.backlog += file.size + 1

    def write(self) -> None:
        while self._waiting:
            path, size, render = self._waiting[0]
            if self._rendered is None:
                try:
                    previous = self._store.read(path)
                except FileNotFoundError:
                    previous = None
                self._rendered = render(previous)
            self._store.put(path, self._rendered)
            self._waiting.popleft()
            self._rendered = None
            self.backlog -= size + 1
