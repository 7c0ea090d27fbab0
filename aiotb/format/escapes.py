"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With control characters escaped, so that a name cannot steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
