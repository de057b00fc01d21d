"""Runs the stages in order, for the JIT and for exported code alike."""
