import functools

import pytest

import barejax


@pytest.fixture(params=["static", "c"])
def either_kind(request, monkeypatch):
    """Runs a test twice: an export that names no kind is then a static library, and C source."""
    monkeypatch.setattr(barejax, "export", functools.partial(barejax.export, kind=request.param))
