"""Arrays and lists whose sizes come from the data."""
