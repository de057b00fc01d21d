"""The runtime's native code, written in Python and compiled by LLVM when it is first needed."""
