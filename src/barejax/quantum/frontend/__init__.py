"""From PennyLane to jaxprs of gates. Only this package imports PennyLane."""
