"""Passes on tensors for exported code, and above all for machines with little RAM and flash."""
