"""What the process does to its loggers: exit, fork, SIGTERM and crashes.

All of it may run on any thread, and in a signal handler or a finalizer. None of it may change how
the program ends, and what an open logger has set up goes when the last one closes.
"""
