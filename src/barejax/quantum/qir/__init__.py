"""The export kind "qir": one shot of a circuit, for other simulators and for hardware."""
