"""How strongly a radio hears each tag. A tag that is held under a radio then tells which radio that is."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from crossfix.shared.reports.rows import MAX_TAG_LENGTH
from crossfix.shared.site.schema import Name
from crossfix.shared.transport.drops import BadMessageError, parse_json

#: Levels are averaged over this long, and sent this often.
INTERVAL_S = 1.0
#: One message on `identify` makes the placed anchors send their levels for this long. Unplaced radios always do.
LEASE_S = 5.0
#: Only the strongest tags are sent. One that is held under the radio is among them.
MAX_TAGS = 20
MAX_LEVELS_BYTES = 16 << 10
MIN_DBM, MAX_DBM = -150.0, 30.0

_Tag = Annotated[str, Field(min_length=1, max_length=MAX_TAG_LENGTH)]


class LevelsMessage(BaseModel):
    """The payload of `levels/<anchor>`."""

    model_config = ConfigDict(allow_inf_nan=False)

    source: Name
    rssi_dbm: dict[_Tag, Annotated[float, Field(ge=MIN_DBM, le=MAX_DBM)]] = Field(max_length=MAX_TAGS)

    @staticmethod
    def parse(payload: bytes) -> "LevelsMessage":
        """Read a payload."""
        if len(payload) > MAX_LEVELS_BYTES:
            raise BadMessageError(f"levels may hold at most {MAX_LEVELS_BYTES} bytes", "oversize")
        return parse_json(LevelsMessage.model_validate_json, payload)
