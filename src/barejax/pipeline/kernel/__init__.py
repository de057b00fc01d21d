"""Loop nests as expressions: the form in which the passes analyse and rewrite linalg operations."""
