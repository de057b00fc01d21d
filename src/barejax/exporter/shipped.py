"""The C and JavaScript sources that come with the package."""

from importlib import resources


def source(path: str) -> str:
    return resources.files("barejax.exporter").joinpath(path).read_text(encoding="utf-8")


def print_source(name: str) -> str:
    """The stdio print hook as one file, under the name that the header declares."""
    text = source("c/print.c").replace('#include "scalars.h"\n', source("c/scalars.h"))
    return text.replace("barejax_print_stdio", f"{name}_print_stdio")
