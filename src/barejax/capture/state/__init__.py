"""What a capture knows about the program's values, and how it undoes and joins their changes."""
