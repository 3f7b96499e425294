import pytest

from scheduler import claims


@pytest.fixture
def no_refreshes(monkeypatch):
    """A refresh would make up for a wake-up that was missed."""
    monkeypatch.setattr(claims, "REFRESHES_AT_ONCE", 0)
