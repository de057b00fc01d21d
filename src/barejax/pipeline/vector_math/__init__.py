"""Elementary functions as inlined vector code, so that nothing calls libm."""

from barejax.pipeline.vector_math.expand import expand_math

__all__ = ["expand_math"]
