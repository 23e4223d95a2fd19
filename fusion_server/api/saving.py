"""What the routes that change the site file share."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError

from crossfix.fusion_server.editing.identities import without_uids
from crossfix.fusion_server.editing.store import ConflictError, SiteStore
from crossfix.shared.errors import InputError
from crossfix.shared.site import MAX_FILE_BYTES, Site
from crossfix.shared.site.schema import explain

MAX_JSON_BYTES = 2 * MAX_FILE_BYTES


def _site_store(request: Request) -> Iterator[SiteStore]:
    if not hasattr(request.app.state, "site_store"):
        raise HTTPException(409, "this server has no site file to change")
    try:
        yield request.app.state.site_store
    except InputError as error:
        raise HTTPException(409 if isinstance(error, ConflictError) else 400, str(error)) from error


#: The store, for a route that changes the site. The route's `InputError` becomes 400, and its `ConflictError` 409.
Store = Annotated[SiteStore, Depends(_site_store)]


async def read_body(request: Request, limit_bytes: int) -> bytes:
    """Read a request's body, and refuse it as soon as it is known to be too large."""
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= limit_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit_bytes:
                break
        else:
            return bytes(body)
    raise HTTPException(413, f"this may hold at most {limit_bytes >> 20} MB")


def json_body(model: type[BaseModel], sites: int = 1) -> Any:
    """Return a dependency that reads a JSON body, which may be as large as so many `sites`.

    FastAPI's own would read any size, and before the token's check.
    """

    async def parse(request: Request) -> BaseModel:
        try:
            return model.model_validate_json(await read_body(request, sites * MAX_JSON_BYTES))
        except ValidationError as error:
            raise HTTPException(400, explain(error)) from error

    return Depends(parse)


class Drafted(BaseModel):
    """A body that holds the keys of a site file, saved or not."""

    #: Their entries may have uids.
    values: dict[str, Any]

    def site(self, store: SiteStore) -> Site:
        """Check the keys, and return their site."""
        return store.checked(without_uids(self.values))


def _draft(body: Annotated[Drafted, json_body(Drafted)], store: Store) -> Site:
    return body.site(store)


#: The site that the editor's page holds, which it sends as {"values": ...}.
Draft = Annotated[Site, Depends(_draft)]
