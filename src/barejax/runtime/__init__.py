"""Loads object code into this process and calls it."""
