"""Starting an anchor that knows only its broker."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from crossfix.anchor_node.shipped.receiver import Receiver
from crossfix.anchor_node.shipped.shelf import Shelf
from crossfix.locating.engine import NeuralEngine
from crossfix.shared.bundles.bundle import BUILTIN_FOLDER, Bundle, read_manifest
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.offer import Files, shipped_files
from crossfix.shared.transport.task import STEP_S
from crossfix.shared.transport.topics import id_in_login, plain_name

log = logging.getLogger(__name__)

Prepared = tuple[Site, NeuralEngine | None]


def own_id(broker: BrokerAddress) -> str:
    """Return the id of an anchor that was given none: the one in its login, or with no login its host's name."""
    name = id_in_login(broker.username) if broker.username else socket.gethostname().partition(".")[0]
    if not name:
        raise InputError(f"the login {broker.username!r} does not spell an anchor's id: give --id")
    return name


def open_receiver(
    name: str,
    broker: BrokerAddress,
    site_name: str | None,
    state: Path | None,
    prepare: Callable[[Site, Path | None], NeuralEngine | None],
) -> Receiver[NeuralEngine | None]:
    """Follow the server's offers for the anchor `name`. `prepare` opens the bundle in a folder for a site."""

    def checked(site: Site, folder: Path | None, bundle_id: str | None) -> NeuralEngine | None:
        model = prepare(site, folder)
        if (found := model.bundle_id if model else None) != bundle_id:
            raise InputError(f"the shipped model is bundle {found}, and the server runs {bundle_id}")
        return model

    state = state or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "crossfix"
    # Each anchor and broker has its own, so that nothing from one site is taken for another's.
    shelf = Shelf(state / plain_name(f"{name}-{broker.host}-{broker.port}"))
    return Receiver(shelf, name, site_name, checked, _builtin_files)


def first_revision(receiver: Receiver[NeuralEngine | None], stop: threading.Event) -> Prepared | None:
    """Return the last good revision on the disk, or else wait for the server's. None if the process is stopped."""
    if prepared := receiver.take():
        log.info("starting with revision %s, from the disk", prepared[0].revision)
        return prepared
    log.info("waiting for the server to offer a site")
    while not stop.wait(STEP_S):
        if prepared := receiver.take():
            log.info("starting with revision %s of site %r", prepared[0].revision, prepared[0].name)
            return prepared
    return None


def _builtin_files() -> Files:
    manifest = read_manifest(BUILTIN_FOLDER)
    return shipped_files(Bundle(manifest, {name: (BUILTIN_FOLDER / name).read_bytes() for name in manifest.files}))
