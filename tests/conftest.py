import os
import signal

# Tests count compilations, and must leave nothing in the user's cache.
os.environ.setdefault("BAREJAX_CACHE", "off")

# A shell starts background jobs with Ctrl-C ignored, and the tests of interrupts would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
