"""Python function to jaxpr: control flow on run-time values becomes JAX's structured kind."""

from barejax.capture.entry import MODES, capture, inline

__all__ = ["MODES", "capture", "inline"]
