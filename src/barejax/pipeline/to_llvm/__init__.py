"""Passes from planned memrefs to the LLVM dialect: pointers, threads and the native interface."""
