"""Circuits as jaxprs: how they are run, measured and differentiated."""
