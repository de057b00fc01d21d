"""Emits a `Kernel` on memrefs as loops of vector code."""
