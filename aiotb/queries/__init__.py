"""The answers to questions about runs. Nothing here knows of a terminal or of HTTP."""
