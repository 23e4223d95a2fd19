"""Reading a short JSON body, also from someone who has not signed in."""

import asyncio
from typing import Any

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError

from crossfix.fusion_server.api.saving import read_body
from crossfix.shared.site.schema import explain

MAX_BYTES, MAX_S = 1 << 20, 10.0


def small_body(model: type[BaseModel], *, required: bool = True) -> Any:
    """Return a dependency that gives the body. FastAPI's own would wait for any size, and quote a password in a 422."""

    async def parse(request: Request) -> BaseModel | None:
        try:
            async with asyncio.timeout(MAX_S):
                body = await read_body(request, MAX_BYTES)
            return model.model_validate_json(body) if body or required else None
        except TimeoutError:
            raise HTTPException(408, f"the body must come within {MAX_S:.0f} s") from None
        except ValidationError as error:
            raise HTTPException(400, explain(error)) from None

    return Depends(parse)


def takes(model: type[BaseModel], *, required: bool = True) -> dict[str, Any]:
    """Declare such a body to OpenAPI, as a route's `openapi_extra`."""
    return request_body(model.model_json_schema(), required=required)


def request_body(schema: dict[str, Any], media: str = "application/json", *, required: bool = True) -> dict[str, Any]:
    """Declare any body that a route reads by itself, as its `openapi_extra`."""
    return {"requestBody": {"required": required, "content": {media: {"schema": schema}}}}
