"""Helpers that every pass uses to inspect and edit MLIR, and the markers that passes leave."""
