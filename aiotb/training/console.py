"""What the training layer says to a person."""

import logging

log = logging.getLogger("aiotb.training")
