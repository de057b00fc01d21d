"""From "bufferized" to the LLVM dialect: vector loops, threads and the native interface."""
