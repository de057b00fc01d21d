"""The lowering rules, by family. Importing a module registers its rules."""

from barejax.lowering.rules import (  # noqa: F401
    bit_generator,
    bits,
    callbacks,
    calls,
    collectives,
    control_flow,
    conversions,
    cumulative,
    elementwise,
    host,
    indexing,
    products,
    random,
    reductions,
    shapes,
    sizes,
    slicing,
    sorting,
    spectra,
    windows,
)
