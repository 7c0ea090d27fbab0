"""Users' text, made safe to show and to store."""


def printable(text: str) -> str:
    """With control characters escaped, so that a name cannot steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_lines(text: str) -> str:
    """Line breaks stay, and every other control character is spelled out."""
    return "\n".join(map(printable, text.split("\n")))


def encodable(text: str) -> str:
    """With each half of a surrogate pair escaped, since UTF-8 has no bytes for one."""
    return text.encode(errors="backslashreplace").decode()
