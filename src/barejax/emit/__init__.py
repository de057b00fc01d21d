"""Small builders of MLIR, shared by the lowering rules and the passes."""
