"""The "loops" stage: every kernel as `scf` loops of scalar operations on memrefs."""
