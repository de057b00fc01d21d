"""From kernels on memrefs to vector loops."""
