"""`python -m snug` is the command `snug`."""

import os
import signal
import sys

from snug._compiler import COMPILER

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
os.execv(COMPILER, ["snug", *sys.argv[1:]])
