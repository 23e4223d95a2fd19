"""Paging through stored rows by a cursor, which holds the key of the last row that was given."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

import orjson
from fastapi import HTTPException, Query
from pydantic import TypeAdapter

Limit = Annotated[int, Query(ge=1, le=50_000)]
Cursor = Annotated[str | None, Query(max_length=600, description="The `next` of the page before.")]
Key = TypeVar("Key")
Row = TypeVar("Row")


def next_cursor(rows: Sequence[Row], limit: int, key_of: Callable[[Row], object]) -> str | None:
    """Return a page's `next`, or None on the last page. To tell, one row more than `limit` must have been asked for."""
    return base64.urlsafe_b64encode(orjson.dumps(key_of(rows[limit - 1]))).decode() if len(rows) > limit else None


def key_of_cursor(cursor: str | None, form: TypeAdapter[Key]) -> Key | None:
    """Return the key that `next_cursor` has put into a cursor."""
    try:
        return None if cursor is None else form.validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError as error:
        raise HTTPException(400, "the cursor is not the `next` of an earlier page") from error
