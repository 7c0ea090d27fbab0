"""`python -m aiotb`."""

import sys

from aiotb.cli import main

sys.exit(main())
