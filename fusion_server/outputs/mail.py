"""Alerts by e-mail. They wait in the webhooks' outbox, and those that come together make one message."""

import smtplib
import ssl
import threading
import time
from contextlib import suppress
from datetime import datetime
from email import policy
from email.message import EmailMessage
from email.utils import formatdate
from typing import Any
from urllib.parse import urlencode

import orjson
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.outputs.endpoint import TIMEOUT_S, Remote
from crossfix.fusion_server.outputs.outbox import Letter, Outbox
from crossfix.fusion_server.outputs.settings import Email
from crossfix.fusion_server.view import ServerView
from crossfix.shared.site import Site

POLL_S = 0.1
#: An alert waits this long for others, since anchors that fail together are raised over a few seconds. Messages are
#: at least `GAP_S` apart, so that a rule that flaps fills no inbox. A press waits for neither.
GATHER_S, GAP_S = 3.0, 30.0
MAX_ALERTS = 200
MAX_SUBJECT_CHARACTERS = 150


class Mailer(Remote):
    """Sends one `[[email]]` its letters, on a thread of its own."""

    def __init__(self, label: str, settings: Email, server: ServerView) -> None:
        super().__init__(f"{label} at {settings.host}")
        self._settings, self._server = settings, server

    def run(self, outbox: Outbox, mark: str, stop: threading.Event) -> None:
        """Deliver until `stop` is set. `mark` is its name in the outbox."""
        settings, due_s, sent_s = self._settings, None, -GAP_S
        while not stop.wait(self.wait_s or POLL_S):
            with suppress(SQLAlchemyError):  # The collector reports a failing outbox.
                if not (waiting := outbox.waiting_for(mark, settings.types, MAX_ALERTS)):
                    continue
                read = ((letter, orjson.loads(letter.body)["data"]) for _, letter in waiting)
                wanted = [pair for pair in read if not settings.rules or pair[1]["rule"] in settings.rules]
                if wanted:
                    due_s = due_s or max(time.monotonic() + GATHER_S, sent_s + GAP_S)
                    urgent = len(waiting) == MAX_ALERTS or any(_is_call(alert) for _, alert in wanted)
                    if not (urgent or time.monotonic() >= due_s) or not self._send(wanted):
                        continue
                    due_s, sent_s = None, time.monotonic()
                outbox.delivered(mark, waiting[-1][0])

    def _send(self, letters: list[tuple[Letter, Any]]) -> bool:
        settings = self._settings
        message = compose(settings, self._server.site, [alert for _, alert in letters])
        # The same on every try, so that a mail program can tell a repeat.
        message["Message-ID"] = f"<{letters[0][0].id}.{letters[-1][0].id}@{settings.sender.rpartition('@')[2]}>"
        try:
            with _connect(settings) as smtp:
                if settings.tls == "starttls":
                    smtp.starttls(context=ssl.create_default_context())
                if settings.username and settings.password:
                    smtp.login(settings.username, settings.password.get_secret_value())
                if not self._server.may_act():  # Connecting may have taken long.
                    return False
                refused = smtp.send_message(message, settings.sender, settings.to)
        except (OSError, UnicodeError) as error:  # smtplib's own errors are among the former.
            self.fail(str(error) or type(error).__name__)
            return False
        if refused:
            reason = f"{self.name} refuses mail for {', '.join(refused)}"
            self._server.drops.count("email_refused", len(refused), reason)
        self.succeed()
        return True


def compose(settings: Email, site: Site, alerts: list[Any]) -> EmailMessage:
    """Write one plain message about some alerts. A call for help comes first."""
    alerts = sorted(alerts, key=lambda alert: not _is_call(alert))
    subject = _headline(alerts[0]) + (f", and {len(alerts) - 1} more" if len(alerts) > 1 else "")
    if len(alerts) > 1 and {(alert["type"], alert["state"]) for alert in alerts} == {("anchor", "active")}:
        subject = f"{len(alerts)} anchors are in trouble"
    message = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
    # A header would decode a name that looks like an encoded word, and that could hold a line break.
    message["Subject"] = " ".join(f"[{site.name}] {subject}".replace("=?", "= ?").split())[:MAX_SUBJECT_CHARACTERS]
    message["From"], message["To"] = settings.sender, ", ".join(settings.to)
    message["Date"], message["Auto-Submitted"] = formatdate(usegmt=True), "auto-generated"
    message.set_content("\n".join(_paragraph(settings, site, alert) for alert in alerts))
    return message


def _connect(settings: Email) -> smtplib.SMTP:
    if settings.tls == "implicit":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(settings.host, settings.port or 465, timeout=TIMEOUT_S, context=context)
    return smtplib.SMTP(settings.host, settings.port or (587 if settings.tls == "starttls" else 25), timeout=TIMEOUT_S)


def _is_call(alert: Any) -> bool:
    return bool(alert["type"] == "press" and alert["state"] == "active")


def _headline(alert: Any) -> str:
    return str(alert["message"] if alert["state"] == "active" else f"{alert['state'].capitalize()}: {alert['message']}")


def _paragraph(settings: Email, site: Site, alert: Any) -> str:
    def moment(time_s: float | None, by: str | None = None) -> str | None:
        if time_s is None:
            return None
        return f"{datetime.fromtimestamp(time_s, site.local_time):%Y-%m-%d %H:%M:%S %Z}" + (f" by {by}" if by else "")

    spot = None if alert["x_m"] is None else f"x {alert['x_m']:.1f} m, y {alert['y_m']:.1f} m"
    shown = urlencode({"tag": alert["tag"]} if alert["tag"] else {"zone": alert["zone"]} if alert["zone"] else {})
    facts = {
        "Rule": alert["rule"],
        "Raised": moment(alert["time_s"]),
        "Where": ", ".join(filter(None, [*alert.get("zones", ()), alert["floor"], spot])),
        "Acknowledged": moment(alert["acknowledged_s"], alert.get("acknowledged_by")),
        "Cleared": moment(alert["cleared_s"], alert.get("cleared_by")),
        "Map": settings.map_url and f"{settings.map_url.get_secret_value()}#{shown}",
    }
    return "".join([f"{_headline(alert)}\n", *(f"  {name}: {text}\n" for name, text in facts.items() if text)])
