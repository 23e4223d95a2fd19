import pytest
from argon2 import PasswordHasher


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """With PostgreSQL, the files beside a history are in the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    """The browser's tests make hashes of full strength."""
    monkeypatch.setattr("crossfix.fusion_server.accounts.passwords.HASHER", PasswordHasher(1, 8, 1))
