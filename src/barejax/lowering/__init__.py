"""Jaxpr to MLIR on tensors: one walker, and one rule for each primitive."""
