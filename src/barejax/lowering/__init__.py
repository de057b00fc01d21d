"""Jaxpr to MLIR on tensors: one walker, and one rule for each primitive."""

from barejax.lowering import rules
from barejax.lowering.program import Program, lower

__all__ = ["Program", "lower", "rules"]
