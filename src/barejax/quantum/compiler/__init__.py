"""The `quantum` MLIR dialect, and the passes that simplify and lower it."""
