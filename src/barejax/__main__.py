"""`python -m barejax`."""

import sys

from barejax.cli import main

if __name__ == "__main__":
    sys.exit(main())
