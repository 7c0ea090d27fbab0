"""Bytes only: framing, schema and codecs. Nothing here touches a file, a clock or a loop."""
