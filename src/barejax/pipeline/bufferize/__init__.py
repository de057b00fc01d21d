"""Passes that turn tensors into memrefs, and give each memref a place in memory."""
