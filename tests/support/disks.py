"""A real disk that stalls or fails on cue."""

import errno
import os
import threading

from aiotb.storage import local


class Disk:
    def __init__(self, monkeypatch):
        self.room = None
        """Bytes that may still be written, after which the disk is full. None for no limit."""
        self.bug = None
        self.writes = []
        self.stalled = threading.Semaphore(0)
        self._moving = threading.Event()
        self._moving.set()
        append = local._LocalFile.append

        def on_cue(file, data):
            if not self._moving.is_set():
                self.stalled.release()
                self._moving.wait()
            if self.bug:
                raise self.bug
            if (room := self.room) is not None:
                if not room:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                data, self.room = data[:room], max(0, room - len(data))
            self.writes.append(threading.current_thread().name)
            return append(file, data)

        monkeypatch.setattr(local._LocalFile, "append", on_cue)

    def stall(self, logger):
        """Returns with the channel empty, and the writer stuck on one point of the key "first"."""
        self._moving.clear()
        logger.scalar_nowait("first", 0, 0)
        logger._session.writer.begin_flush()
        assert self.stalled.acquire(timeout=60)

    def resume(self):
        self._moving.set()
