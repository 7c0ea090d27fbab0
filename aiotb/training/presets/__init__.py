"""The directories, tags and steps of five other systems' loggers, one module for each.

A preset takes `aiotb.Logger` or `aiotb.SyncLogger` as its first argument, opens its run with that,
and closes it. Other keyword arguments go to the logger.
"""

from aiotb.training.presets import bigdl, burn, cntk, opennmt, swift

__all__ = ["bigdl", "burn", "cntk", "opennmt", "swift"]
