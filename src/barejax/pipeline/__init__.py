"""The passes from MLIR on tensors to the LLVM dialect. `stages.py` lists them in order.

Each folder imports only from those before it: `ir`, `kernel`, `loops`, `tensor`, `bufferize`,
`vectorize`, `vector_math`, `to_llvm`, `user_passes`.
"""
