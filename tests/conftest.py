import os
import signal
import zlib

# Tests count compilations, and must leave nothing in the user's cache.
os.environ.setdefault("BAREJAX_CACHE", "off")
# A store that copies its array is then an error, and not just a remark.
os.environ.setdefault("BAREJAX_STRICT", "1")
os.environ.setdefault("BAREJAX_VERIFY", "1")

# A shell starts background jobs with Ctrl-C ignored, and the tests of interrupts would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, metavar="N", help="run one test in N")


def pytest_collection_modifyitems(config, items):
    def is_sampled(item):
        is_drawn = zlib.crc32(item.nodeid.encode()) % config.getoption("sample") == 0
        return is_drawn or item.get_closest_marker("every_jax")

    items[:] = filter(is_sampled, items)
