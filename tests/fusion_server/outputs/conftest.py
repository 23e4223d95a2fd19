from contextlib import ExitStack

import pytest

from crossfix.fusion_server.outputs import endpoint
from tests.fusion_server.outputs.receiver import Receiver


@pytest.fixture
def receiver(monkeypatch):
    """Start receivers, which are reached with no proxy and retried quickly."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(endpoint, "FIRST_WAIT_S", 0.02)
    monkeypatch.setattr(endpoint, "LONGEST_WAIT_S", 0.1)
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Receiver())
