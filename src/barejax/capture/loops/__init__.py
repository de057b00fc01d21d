"""Loops and comprehensions, kept as loops wherever they can be."""
