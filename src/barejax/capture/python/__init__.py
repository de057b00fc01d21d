"""Python's operators and protocols on traced values."""
