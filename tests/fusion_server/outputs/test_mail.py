"""E-mail, against a real SMTP server."""

import email
import ssl
from contextlib import ExitStack

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.outputs import endpoint, mail
from crossfix.fusion_server.outputs.integrations import start_outputs
from crossfix.fusion_server.outputs.settings import OutputSettings
from crossfix.ops.deployment.authority import write_certificate
from crossfix.shared.site.schema import explain
from tests.fusion_server.alerts.stage import Stage
from tests.live import free_port, wait_for

ADDRESSES = {"host": "127.0.0.1", "sender": "crossfix@example.org", "to": ["ward@example.org"]}
LOGIN = {"username": "crossfix", "password": "secret"}


class Inbox:
    def __init__(self):
        self.messages, self.answer = [], "250 OK"

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.answer.startswith("250"):
            self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.answer


@pytest.fixture
def post(room, tmp_path, monkeypatch):
    """Start an SMTP server and a site that sends to it."""
    monkeypatch.setattr(endpoint, "FIRST_WAIT_S", 0.02)
    monkeypatch.setattr(mail, "GATHER_S", 0.4)
    write_certificate([], certificate := tmp_path / "smtp.crt", tmp_path / "authority")
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, certificate.with_suffix(".key"))

    def post(offers="starttls", *, trusted=True, **settings):
        if trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        options = {
            "starttls": {"tls_context": context, "auth_required": "username" in settings},
            "implicit": {"ssl_context": context},
            "none": {},
        }[offers]
        inbox, stage = Inbox(), Stage(room, {"name": "in", "when": "enters", "zone": "west"})
        smtp = Controller(inbox, "127.0.0.1", free_port(), authenticator=authenticate, **options)
        smtp.start()
        stack.callback(smtp.stop)
        stage.change(time_zone="Europe/Berlin")
        outputs = OutputSettings(email=[ADDRESSES | {"port": smtp.port} | settings])
        (stage.output,) = start_outputs(outputs, stage.view, None)
        stack.callback(stage.output.close)
        return stage, inbox

    with ExitStack() as stack:
        yield post


def authenticate(_server, _session, _envelope, _mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"crossfix", b"secret"), handled=False)


def problem(stage):
    return wait_for(lambda: stage.output.problems()["e-mail 1 at 127.0.0.1"])


@pytest.mark.parametrize("settings", [LOGIN, {"tls": "implicit"}, {"tls": "none"}], ids=str)
def test_a_press_is_sent_with_its_place_and_local_time(post, settings):
    stage, inbox = post(
        settings.get("tls", "starttls"), rules=["Button pressed"], map_url="https://map.example/", **settings
    )
    stage.node.assets.update({"p1": Asset("Jürgen =?utf-8?q?=0ABcc:_x?=")})
    stage.wait(1, p1="west")
    stage.say({"tag": "p1", "button": "press"})
    (message,) = wait_for(lambda: inbox.messages)
    assert message["Subject"] == "[room] Jürgen = ?utf-8?q?=0ABcc:_x?=: button pressed in west"
    assert message.get_content().splitlines()[1:] == [
        "  Rule: Button pressed",
        "  Raised: 2027-01-15 09:00:01 CET",
        "  Where: west, x 2.0 m, y 3.0 m",
        "  Map: https://map.example/#tag=p1",
    ]


def test_anchors_that_fail_together_are_one_message_which_waits_for_the_server(post):
    stage, inbox = post()
    stage.wait(5)
    inbox.answer, stage.silent_s = "451 Try again later", {}
    assert len(stage.wait(15)) == 4
    assert "Try again later" in problem(stage)
    inbox.answer = "250 OK"
    (message,) = wait_for(lambda: inbox.messages)
    assert message["Subject"] == "[room] 4 anchors are in trouble"
    assert message.get_content().count("is not connected") == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"offers": "none"}, "STARTTLS"),
        ({"trusted": False}, "CERTIFICATE_VERIFY_FAILED"),
        (LOGIN | {"password": "wrong"}, "535"),
    ],
)
def test_nothing_is_sent_in_the_clear_or_to_a_stranger(post, arguments, cause):
    stage, inbox = post(**arguments)
    stage.say({"tag": "p1", "button": "press"})
    assert cause in problem(stage)
    assert inbox.messages == []


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"to": ["a@example.org\nBcc: b@example.org"]}, "email #1.to #1: it must be one plain address"),
        ({"username": "crossfix"}, "give both"),
        (LOGIN | {"tls": "none"}, "in the clear"),
        ({"types": ["zone.entered"]}, "alert.raised"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, fault):
    with pytest.raises(ValidationError) as raised:
        OutputSettings(email=[ADDRESSES | keys])
    assert fault in explain(raised.value)
