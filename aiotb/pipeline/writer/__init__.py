"""What runs on the writer's thread and its workers. Begin with `task.py`."""

from aiotb.pickles import old_names_of

__getattr__ = old_names_of(__name__)
