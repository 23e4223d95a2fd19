import pytest
from cryptography.hazmat.primitives import serialization

from crossfix.ops.deployment.authority import write_certificate
from crossfix.shared.errors import InputError
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection
from crossfix.shared.transport.drops import Drops
from tests.live import wait_for


@pytest.fixture
def folder(tmp_path):
    for name in ("broker", "client", "stranger"):
        write_certificate([name], tmp_path / f"{name}.crt", tmp_path / f"{name}-ca")
    (tmp_path / "both.pem").write_text((tmp_path / "client.crt").read_text() + (tmp_path / "client.key").read_text())
    return tmp_path


def test_a_broker_that_requires_a_certificate_admits_only_the_one_it_trusts(lab, folder):
    lab.mosquitto(
        f"cafile {folder}/client.crt\ncertfile {folder}/broker.crt\nkeyfile {folder}/broker.key\n"
        "require_certificate true\nuse_identity_as_username true"
    )

    def problem(parameters):
        address = BrokerAddress.parse(f"mqtts://127.0.0.1:{lab.port}?ca_file={folder}/broker.crt{parameters}")
        connection = BrokerConnection(address, ["any"], Drops())
        wait_for(lambda: connection.poll(0.05) or connection.ready or connection.problem)
        connection.close()
        return connection.problem

    assert problem(f"&cert_file={folder}/client.crt&key_file={folder}/client.key") is None
    assert problem(f"&cert_file={folder}/both.pem") is None
    assert "certificate" in problem("")
    assert problem(f"&cert_file={folder}/stranger.crt&key_file={folder}/stranger.key")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mqtt://127.0.0.1?cert_file={0}/both.pem", "must begin with mqtts://"),
        ("mqtts://127.0.0.1?key_file={0}/client.key", "needs the cert_file"),
        ("mqtts://127.0.0.1?cert_file={0}/client.crt&key_file={0}/broker.key", "cannot read .*mismatch"),
        ("mqtts://127.0.0.1?cert_file={0}/client.crt&key_file={0}/locked.key", "has a passphrase"),
    ],
)
def test_wrong_certificate_files_are_named(folder, url, words):
    key = serialization.load_pem_private_key((folder / "client.key").read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"secret")
    (folder / "locked.key").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    )
    with pytest.raises(InputError, match=words):
        BrokerAddress.parse(url.format(folder))
