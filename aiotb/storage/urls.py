"""The parts of an fsspec URL, and how to speak of one without giving its credentials away."""

import re
from urllib.parse import unquote

_CREDENTIALS = re.compile(
    r"(?<=://)[^/:@]*:(?!\d+/)(?:(?!::).)*(?=@)"  # a password, which may hold "/" and "@"
    r"|(?<=://)(?<!abfs://)(?<!abfss://)[^/:@]+(?=@)"  # a token; Azure names a container there
    r"|(?<=\?)[^/=]+=(?:(?!::).)*"  # a signed query
)


def protocols(url: str) -> list[str]:
    """One for each link of a chain such as "simplecache::s3://bucket"."""
    links = (re.match(r"([a-zA-Z][\w+.-]*)(://|\Z)", link) for link in url.split("::"))
    return [link[1] for link in links if link]


def redacted(url: str) -> str:
    return _CREDENTIALS.sub("***", url)


def scrubbed(text: str, url: str) -> str:
    """`text` without the URL's credentials, which a library may quote in pieces."""
    found = " ".join(_CREDENTIALS.findall(url))
    for piece in sorted(re.findall(r"[^\s:/@&=]+", f"{found} {unquote(found)}"), key=len)[::-1]:
        text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", text)
    return text
