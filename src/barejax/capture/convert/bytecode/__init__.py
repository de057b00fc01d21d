"""Recovers structured Python from CPython bytecode, for functions that have no source.

Each step keeps the program's meaning, so a pattern that is not recognised costs a temporary or a
flag and never a wrong tree:

    opcodes    one CPython version's bytecode -> neutral instructions
    flow       instructions -> a graph, with the code that CPython duplicated merged again
    blocks     the graph -> basic blocks in which each stack value is a temporary (see `stack`)
    folding    temporaries and small branches -> expressions (see `inlining`)
    structure  blocks -> if, while, for, with and try (see `placement`)
    functions  nested code objects -> def, lambda and comprehensions (then `tidy`)
"""

from barejax.capture.convert.bytecode.functions import decompile

__all__ = ["decompile"]
