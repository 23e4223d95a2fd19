"""Starting the outputs that a file of outputs asks for."""

import logging
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.history.database import describe
from crossfix.fusion_server.outputs import Output
from crossfix.fusion_server.outputs.home_assistant import HomeAssistantOutput
from crossfix.fusion_server.outputs.omlox import OmloxOutput
from crossfix.fusion_server.outputs.outbox import outbox_beside
from crossfix.fusion_server.outputs.settings import Email, OutputSettings, Webhook
from crossfix.fusion_server.outputs.webhooks import Webhooks
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import InputError
from crossfix.shared.site.alerts import with_built_in
from crossfix.shared.transport.address import BrokerAddress

log = logging.getLogger(__name__)


def start_outputs(settings: OutputSettings, server: ServerView, broker: BrokerAddress) -> list[Output]:
    """Of the workers that share a site, only the one that judges its alerts sends anything, and does so for all."""
    if not server.team.leads:
        log.info("the worker with partition 0 serves the outputs, so this one leaves them to it")
        return []
    outputs: list[Output] = []
    if home := settings.home_assistant:
        address = BrokerAddress.parse(home.broker.get_secret_value()) if home.broker else broker
        outputs.append(HomeAssistantOutput(address, home.prefix, server))
    if settings.omlox:
        outputs.append(OmloxOutput(settings.omlox, server))
    for name in sorted(
        {name for each in settings.email for name in each.rules} - with_built_in(server.site.alerts).keys()
    ):
        log.warning("[[email]] asks for the alerts of the rule %r, which the site does not have", name)
    receivers: list[Webhook | Email] = [*settings.webhooks, *settings.email]
    if receivers:
        path = settings.outbox or _outbox_path(server)
        try:
            outputs.append(Webhooks(receivers, server, path))
        except (SQLAlchemyError, InputError) as error:
            cause = getattr(error.__cause__, "strerror", None) or describe(error)
            raise InputError(f"webhooks cannot wait in {path}: {cause}. Name another file as `outbox`") from error
    return outputs


def _outbox_path(server: ServerView) -> Path | None:
    """A server that keeps no history writes nothing about tags to the disk."""
    return outbox_beside(server.history.beside) if server.history else None
