"""The threads that writing depends on."""

import threading
from collections.abc import Callable


class OwnThread(threading.Thread):
    """Finalizers can run on it, and may log, but it never waits for a writer."""

    def __init__(self, target: Callable[[], object], name: str) -> None:
        super().__init__(target=target, name=name, daemon=True)
