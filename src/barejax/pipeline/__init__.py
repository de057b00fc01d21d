"""MLIR on tensors to LLVM IR, in named stages."""
