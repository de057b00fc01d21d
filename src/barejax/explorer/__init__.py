"""Shows the stages of a compilation: highlighted on a terminal, or side by side on a page."""

from barejax.driver.lowered import Lowered
from barejax.explorer.highlight import for_terminal
from barejax.explorer.page import frame, page

__all__ = ["for_terminal", "page"]

Lowered.write_page, Lowered.write_frame = page, frame
