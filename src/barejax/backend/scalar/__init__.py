"""The "loops" stage as C and Verilog both need it: flat arrays, machine types and known ranges."""
