"""Runs users' passes, and brings what they leave into the forms that our own passes read."""
