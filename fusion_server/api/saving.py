"""What the routes that change the site file share."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from crossfix.fusion_server.editing.store import ConflictError, SiteStore
from crossfix.shared.errors import InputError


def _site_store(request: Request) -> Iterator[SiteStore]:
    try:
        yield request.app.state.site_store
    except InputError as error:
        raise HTTPException(409 if isinstance(error, ConflictError) else 400, str(error)) from error


#: The store, for a route that is `ADMIN_ONLY`. The route's `InputError` becomes 400, and its `ConflictError` 409.
Store = Annotated[SiteStore, Depends(_site_store)]
