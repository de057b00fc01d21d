"""Jaxpr to jaxpr: hard primitives written with easy ones, and differentiable loops."""
