"""Turns a scalar program into a statically scheduled circuit, in Verilog-2005."""
