"""Shows the stages of a compilation: highlighted on a terminal, or side by side on a page."""
