import os

# Tests count compilations, and must leave nothing in the user's cache.
os.environ.setdefault("BAREJAX_CACHE", "off")
