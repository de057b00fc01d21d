"""The kind "c": a library as one file of C99."""
