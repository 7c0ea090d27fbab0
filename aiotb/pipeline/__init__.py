"""From a call to the writer's sink. A file's folder says which thread runs it.

- `caller/` runs on the threads that log. It checks input, packs it, offers it and waits.
- `writer/` runs on the writer's thread. It takes batches and gives them to a sink.
- `shared/` holds all that both sides touch. The two sides never import each other.
- `process/` has the hooks for exit, fork, SIGTERM and crashes, which run on any thread.
- `monitor/` runs on threads of its own.
- `launch.py` is the one file that knows both sides: it starts the writer's thread.
"""
