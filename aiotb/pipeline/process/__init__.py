"""What the process does to its loggers: exit, fork, SIGTERM and crashes."""
