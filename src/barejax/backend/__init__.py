"""LLVM IR to object code for a target."""
