"""The lowering rules, by family. Importing a module registers its rules."""

from barejax.lowering.rules import (  # noqa: F401
    calls,
    control_flow,
    conversions,
    elementwise,
    host,
    indexing,
    products,
    random,
    reductions,
    shapes,
    sizes,
    slicing,
)
