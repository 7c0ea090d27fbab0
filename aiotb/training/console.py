"""What the training layer says to a person."""

import logging

log = logging.getLogger("aiotb.training")


def printable(text: str) -> str:
    """With control characters escaped, so that a name cannot steer a terminal or forge a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
