"""Every kind of record other than scalars.

An encoder checks and copies its inputs at the call, and returns a `Draft` that does the heavy work
later. That may be at interpreter exit, so whatever a draft needs is imported at the call.
"""

from aiotb.format.media.clips import audio, video
from aiotb.format.media.graphs import Node, graph
from aiotb.format.media.histograms import Histogram, decode_histogram, histogram
from aiotb.format.media.images import decode_images, figure, image
from aiotb.format.media.pr_curves import pr_curve
from aiotb.format.media.tables import decode_table, table
from aiotb.format.media.tensors import decode_text, text

__all__ = [
    "Histogram",
    "Node",
    "audio",
    "decode_histogram",
    "decode_images",
    "decode_table",
    "decode_text",
    "figure",
    "graph",
    "histogram",
    "image",
    "pr_curve",
    "table",
    "text",
    "video",
]
