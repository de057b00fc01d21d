"""What calls of Python's builtins, `math`, NumPy and JAX mean in converted code."""
