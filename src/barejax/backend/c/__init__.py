"""Prints a scalar program as C99 that has no undefined behaviour, whatever the width of `int`."""
