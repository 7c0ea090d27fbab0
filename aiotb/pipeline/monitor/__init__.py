"""The monitor logs what the process is doing. `watcher.py` looks, and `sampler.py` logs."""
