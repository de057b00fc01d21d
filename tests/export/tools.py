"""Finds and runs the programs outside Python that these tests use."""

import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def _missing(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


def program(name):
    return shutil.which(name) or _missing(f"the program {name}")


def module(name):
    if importlib.util.find_spec(name) is None:
        _missing(f"the Python package {name}")
    return importlib.import_module(name)


def zig():
    module("ziglang")
    return [sys.executable, "-m", "ziglang", "cc"]


def attempt(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=600, **options)


def run(*command, **options):
    """The standard output of a command that must succeed."""
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def page_in_chromium(address, profile):
    """The document, once it has loaded."""
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-dev-shm-usage --dump-dom"
    # The sandbox cannot start as root, or on GitHub's Ubuntu runners.
    flags += " --no-sandbox" * (os.geteuid() == 0 or "GITHUB_ACTIONS" in os.environ)
    return run(program("chromium"), *flags.split(), f"--user-data-dir={profile}", address)


def undefined_symbols(path):
    rows = [line.split() for line in run(program("readelf"), "-sW", path).splitlines()]
    return {row[7] for row in rows if len(row) > 7 and row[6] == "UND"}
