"""Passes on scalar loops: their form, and the checks that they need not make."""
