"""Lowers a jaxpr to MLIR on tensors, with one walker and one rule for each primitive."""

from barejax.lowering import rules
from barejax.lowering.program import LoweredModule, lower

__all__ = ["LoweredModule", "lower", "rules"]
