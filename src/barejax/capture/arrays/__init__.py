"""Mutable arrays on top of JAX's immutable ones: roots, views, and choices between them."""
