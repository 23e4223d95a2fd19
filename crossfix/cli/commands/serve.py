"""`crossfix serve`."""

import os
import re
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from crossfix.cli.options import DEFAULT_BROKER, Broker, EngineName, Model, Port, SiteFile
from crossfix.shared.errors import InputError

SecretFile = Annotated[Path | None, Option(metavar="FILE", help="The same, from a file.")]


def command(
    site_file: SiteFile,
    model: Model = None,
    engine: EngineName = None,
    broker: Broker = DEFAULT_BROKER,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs a token or users.")
    ] = "127.0.0.1",
    port: Port = 8000,
    history: Annotated[
        str | None,
        Option(metavar="PATH|URL", help="An SQLite file (./crossfix-<site>.db by default), postgresql://..., or off."),
    ] = None,
    adopt_history: Annotated[
        bool, Option("--adopt-history", help="Take over a history that this site wrote under an earlier name.")
    ] = False,
    token: Annotated[
        str | None, Option(help="The token that readers must send. Prefer the variable or the file.")
    ] = None,
    token_file: SecretFile = None,
    admin_token: Annotated[str | None, Option(help="The token that may change and delete.")] = None,
    admin_token_file: SecretFile = None,
    sign_on: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file that sets up single sign-on by OpenID Connect.")
    ] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A DNS name that clients use.")] = None,
    allow_origin: Annotated[list[str] | None, Option(metavar="ORIGIN", help="A web origin that may read.")] = None,
    partitions: Annotated[
        str | None, Option(metavar="LIST", help="Fuse only these partitions, such as 0,1 or 4-7; none for API alone.")
    ] = None,
    standby: Annotated[
        bool, Option("--standby", help="While another server has the same history and partitions, wait to take over.")
    ] = False,
    silabs_id: Annotated[
        str | None, Option(metavar="ID", help="Also publish silabs/aoa/position/ID/<tag>, as the vendor's host does.")
    ] = None,
    outputs: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file that sets up e-mail, webhooks, Home Assistant or omlox.")
    ] = None,
) -> None:
    """Run the fusion server: positions, zones, alerts, history, REST and the map."""
    import logging
    import time

    from crossfix.fusion_server.accounts.sign_on import SignOn
    from crossfix.fusion_server.api.access import Access, is_loopback
    from crossfix.fusion_server.assembly import assemble
    from crossfix.fusion_server.editing.store import check_site
    from crossfix.fusion_server.history.claim import Claim, OccupiedError
    from crossfix.fusion_server.history.database import default_path, files_beside
    from crossfix.fusion_server.history.store import Store
    from crossfix.fusion_server.history.writer import HistoryWriter
    from crossfix.fusion_server.outputs.outbox import outbox_beside
    from crossfix.fusion_server.outputs.silabs import SilabsOutput
    from crossfix.fusion_server.server import Http, listen, run_server
    from crossfix.fusion_server.settings_file import load_settings
    from crossfix.fusion_server.standby.waiting import stand_by
    from crossfix.importers.drawings.walls import read_walls
    from crossfix.locating.engine import Engine
    from crossfix.locating.engines import open_engine
    from crossfix.shared.site import Site
    from crossfix.shared.site.watch import SiteWatch
    from crossfix.shared.transport.address import BrokerAddress
    from crossfix.shared.transport.drops import Drops
    from crossfix.shared.transport.node import reload_on_hangup, start_service

    stop, log = start_service("server"), logging.getLogger(__name__)
    tokens = _secret(token, token_file), _secret(admin_token, admin_token_file)
    provider = load_settings(sign_on, SignOn) if sign_on else None
    address, drops = BrokerAddress.parse(broker), Drops()
    if outputs:  # These bring an HTTP client, which is slow to load.
        from crossfix.fusion_server.outputs.endpoint import tls_context
        from crossfix.fusion_server.outputs.integrations import start_outputs
        from crossfix.fusion_server.outputs.settings import load_outputs

        output_settings = load_outputs(outputs)
        tls_context()

    def prepare(site: Site) -> Engine:
        check_site(site, site_file)  # Refused here, a fault does not reach the fusion thread.
        locator = open_engine(site, model, engine)
        if stages := locator.distributed:
            stages.prepare_server()  # Done here, it does not hold up the fusion thread.
        return locator

    watch = SiteWatch(site_file, model, prepare)
    reload_on_hangup(watch.request, stop)
    site, locator = watch.first
    location = history or str(default_path(site.name))
    is_exposed = not is_loopback(host) or "*" in (allow_origin or ())
    has_accounts = is_exposed and tokens[0] is None and history != "off" and _has_accounts(location)
    access = Access(host, *tokens, tuple(allow_host or ()), tuple(allow_origin or ()), provider, has_accounts)
    own = _partitions(partitions, site.joining.partitions)
    if len(own) < site.joining.partitions and history in (None, "off"):
        raise InputError("servers that share a site need one database: give each the same --history")
    if standby and (history == "off" or not own):
        raise InputError(
            "a standby needs the --history of the server that it waits for, and that server's --partitions"
        )
    http = Http(listen(host, port), stop)
    writer = takeover = claim = None
    with watch, ExitStack() as stack:
        if history != "off":
            store = Store(location)
            log.info("keeping history in %s", store.database.name)
            if standby:
                http.start()
                claim = Claim(store.database, site, own, adopt=adopt_history)
                outbox = (outputs and output_settings.outbox) or outbox_beside(files_beside(store.database, site.name))
                if (takeover := stack.enter_context(stand_by(site, store, claim, address, [outbox], stop))) is None:
                    return
                site, locator = watch.first = watch.take() or watch.first
            writer = HistoryWriter(store, site, drops, own, adopt=adopt_history, claim=claim, on_refusal=stop.set)
        utc_s, seamless = (takeover.utc_s, takeover.is_seamless) if takeover else (time.time, False)
        moves = takeover.heard_moves() if takeover else []
        server = assemble(site, locator, drops, writer, own, utc_s, takes_over=seamless, heard_moves=moves)
        if silabs_id:
            server.node.dispatch.outputs.append(SilabsOutput(silabs_id))
        if outputs:
            server.node.dispatch.outputs += start_outputs(output_settings, server.view, address)
        run_server(server, watch, address, http, access, read_walls, stop, takeover)
    if standby and writer and isinstance(writer.failure, OccupiedError):
        log.warning("another server has taken over, so this one starts again as its standby")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])  # Nothing that it holds in memory is true now.
    if writer and writer.failure:
        raise writer.failure


def _has_accounts(location: str) -> bool:
    """Look into a history without making or changing it. One that is away has none."""
    from crossfix.fusion_server.history.backup import snapshot
    from crossfix.fusion_server.history.database import parse_location
    from crossfix.fusion_server.history.schema import accounts_stamp

    with suppress(InputError), snapshot(parse_location(location)) as connection:
        return connection.scalar(accounts_stamp.select()) is not None
    return False


def _secret(value: str | None, file: Path | None) -> str | None:
    if file is None:
        return value
    if value is not None:
        raise InputError(f"a token was given both directly and as the file {file}: keep one")
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read the token in {file}: {error}") from error


def _partitions(text: str | None, count: int) -> list[int]:
    if text is None or text == "none":
        return [] if text else list(range(count))
    chosen: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part)
        if match is None or not int(match[1]) <= int(match[2] or match[1]) < count:
            raise InputError(f"--partitions {text}: the site file has partitions 0 to {count - 1} (see [joining])")
        chosen.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(chosen)
