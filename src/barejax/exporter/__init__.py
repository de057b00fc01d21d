"""A compiled function as files that need no Python: libraries, executables and WebAssembly."""
