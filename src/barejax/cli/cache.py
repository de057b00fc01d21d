"""`barejax cache`: the disk cache of compiled functions."""

import argparse

from barejax.core.errors import Error
from barejax.runtime import cache

SUMMARY = "show or clear the disk cache of compiled functions"
EXAMPLE = "barejax cache info"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("info", "clear"))


def run(arguments: argparse.Namespace) -> None:
    info = cache.info()
    if info.folder is None:
        print("The cache is off. Set BAREJAX_CACHE to a folder to turn it on.")
    elif arguments.action == "info":
        print(f"folder   {info.folder}")
        print(f"entries  {info.entries}")
        print(f"size     {info.bytes / 2**20:.1f} MiB of at most {info.limit / 2**20:.0f} MiB")
    else:
        try:
            count = cache.clear()
        except OSError as error:
            raise Error(f"cannot remove {error.filename}: {error.strerror}") from None
        print(f"Removed {count} {'entry' if count == 1 else 'entries'} from {info.folder}.")
