"""The run-time forms of Python's containers, as polyfills over lists of traced length."""
