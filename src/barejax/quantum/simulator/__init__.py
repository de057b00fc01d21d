"""The state-vector simulator: a library of functions that apply a table of steps to a state."""
