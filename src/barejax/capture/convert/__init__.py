"""Rewrites a function so that each of its operations goes through `capture.intrinsics`."""

from barejax.capture.convert.function import Conversion, NotConvertible, convert, is_converted

__all__ = ["Conversion", "NotConvertible", "convert", "is_converted"]
