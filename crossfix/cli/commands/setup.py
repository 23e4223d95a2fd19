"""`crossfix setup`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    site_file: Annotated[Path, typer.Argument(metavar="[SITE]", help="A site file, new or existing.")] = Path(
        "site.toml"
    ),
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The HTTP port: 8000, or any if that is taken.")
    ] = None,
) -> None:
    """Open the editor in a browser, to draw floors, walls and zones and to place anchors. It needs no broker."""
    from contextlib import suppress

    from crossfix.fusion_server.api.access import Access, editor_link, new_token
    from crossfix.fusion_server.commissioning.setup_server import create_setup_app, run_setup
    from crossfix.fusion_server.editing.store import SiteStore
    from crossfix.fusion_server.server import listen
    from crossfix.importers.drawings.walls import read_walls
    from crossfix.ops.processes import http_port

    if site_file.is_dir():
        site_file /= "site.toml"
    store, token = SiteStore(site_file), new_token()
    if values := store.read().values:
        store.site_of(values)
    app = create_setup_app(store, read_walls, Access(admin_token=token))
    listener = listen("127.0.0.1", http_port(port))
    typer.echo(
        f"Editing {site_file}{'' if values else ', which the first save will create'}. Ctrl-C stops the editor.\n\n"
        f"  Editor:  {editor_link(listener.getsockname()[1], token)}\n\n"
        "The link lets whoever has it change the site. Once you have saved:\n"
        f"  crossfix demo --site {site_file}                  to try it with simulated tags\n"
        f"  crossfix init --site {site_file} --deploy deploy  to put it into service"
    )
    with suppress(KeyboardInterrupt):
        run_setup(app, listener)
