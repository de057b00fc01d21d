"""What a call in converted code runs: the user's function, an overload or a library."""
