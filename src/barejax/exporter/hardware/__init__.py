"""The kind "verilog": a function as a module with stream ports, and a test bench for it."""
