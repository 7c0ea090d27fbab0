"""From a batch of accepted points to the bytes of each file.

Nothing here starts a thread, runs a loop or sets a timer, so plain calls test all of it. In a
logger it runs on the writer's thread. Begin with `recording.py`.
"""
