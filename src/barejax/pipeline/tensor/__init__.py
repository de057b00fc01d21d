"""Passes on linalg and tensors: fusion, packing, the raising of loops, and tiling."""
