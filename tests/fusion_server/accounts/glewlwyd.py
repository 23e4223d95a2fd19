"""Debian's glewlwyd, as a provider of single sign-on that shares no code with ours."""

import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.live import free_port, wait_for

SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
CLIENT = {"client_id": "crossfix", "client_secret": "the-clients-secret"}
CONFIGURATION = """
port = {port}
bind_address = "127.0.0.1"
external_url = "http://127.0.0.1:{port}"
login_url = "login.html"
api_prefix = "api"
log_mode = "console"
log_level = "WARNING"
cookie_secure = 0
admin_scope = "g_admin"
profile_scope = "g_profile"
user_module_path = "/usr/lib/glewlwyd/user"
client_module_path = "/usr/lib/glewlwyd/client"
user_auth_scheme_module_path = "/usr/lib/glewlwyd/scheme"
plugin_module_path = "/usr/lib/glewlwyd/plugin"
hash_algorithm = "SHA512"
database = {{ type = "sqlite3"; path = "{folder}/glewlwyd.db" }}
"""


class Provider:
    def __init__(self, admin, url):
        self.admin, self.url, self.issuer, self._known = admin, url, f"{url}/oidc", set()

    def set_up(self, callback):
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode(),
            "cert": key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode(),
            "email-claim": "mandatory",
            "claims": [{"name": "groups", "user-property": "groups", "type": "string", "mandatory": True}],
        }
        parameters |= dict.fromkeys(["access-token-duration", "refresh-token-duration", "code-duration"], 600)
        parameters |= dict.fromkeys(["auth-type-code-enabled", "jwks-show", "pkce-allowed", "pkce-required"], True)
        self._send("POST", "/mod/plugin/", module="oidc", name="oidc", display_name="OIDC", parameters=parameters)
        self._send(
            "POST",
            "/client/",
            client_id=CLIENT["client_id"],
            password=CLIENT["client_secret"],
            confidential=True,
            redirect_uri=[callback],
            authorization_type=["code"],
            token_endpoint_auth_method=["client_secret_basic"],
            scope=[],
        )

    def describe(self, username, **properties):
        """Add or change a user."""
        if username not in self._known:
            self._send("POST", "/user/", username=username, password="password", scope=["openid"])
            self._known.add(username)
        self._send("PUT", f"/user/{username}", scope=["openid"], **properties)

    def authorize(self, username, link):
        """Do what its page does when a person signs in and consents. Return the address that it then leads to."""
        with httpx.Client(base_url=self.url, trust_env=False) as person:
            person.post("/auth/", json={"username": username, "password": "password"}).raise_for_status()
            person.put(f"/auth/grant/{CLIENT['client_id']}", json={"scope": "openid"}).raise_for_status()
            return person.get(link + "&g_continue").headers["location"]

    def _send(self, method, path, **body):
        response = self.admin.request(method, path, json=body)
        assert response.status_code == 200, response.text


@contextmanager
def running(folder, callback):
    if not SCHEMA.exists():
        pytest.skip("glewlwyd is not installed (apt-get install glewlwyd)")
    port = free_port()
    with closing(sqlite3.connect(folder / "glewlwyd.db")) as database:
        groups = '"data-format":{"groups":{"multiple":true,"read":true,"write":true},"picture"'
        database.executescript(
            "PRAGMA synchronous = OFF;" + SCHEMA.read_text().replace('"data-format":{"picture"', groups)
        )
    (folder / "glewlwyd.conf").write_text(CONFIGURATION.format(port=port, folder=folder))
    url = f"http://127.0.0.1:{port}/api"
    with subprocess.Popen(["glewlwyd", "--config-file", folder / "glewlwyd.conf"]) as process:
        try:
            with httpx.Client(base_url=url, trust_env=False) as admin:
                wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, 20)
                # A new database's first user, as glewlwyd's manual gives it.
                admin.post("/auth/", json={"username": "admin", "password": "password"}).raise_for_status()
                provider = Provider(admin, url)
                provider.set_up(callback)
                yield provider
        finally:
            process.kill()
