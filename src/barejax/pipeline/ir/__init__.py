"""Questions about MLIR operations, and the names by which passes talk to each other."""
