"""`Kernel`, the form in which passes analyse and rewrite linalg operations, and the cost model."""
