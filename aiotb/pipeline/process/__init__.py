"""What the process does to its loggers: exit, fork and SIGTERM."""
