"""Functions that are traced once and called many times: recursive ones, and repeated helpers."""
