"""From the "mlir" stage to "optimized": fusion, packing and tiling, on tensors."""
