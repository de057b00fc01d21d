"""What every layer shares: errors, options, our JAX primitives and the native interface."""
