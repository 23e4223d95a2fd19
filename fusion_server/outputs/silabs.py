"""Positions in the form that Silicon Labs' positioning app publishes, for the consumers that a site already has."""

import numpy as np
import orjson

from crossfix.fusion_server.outputs import News, Output
from crossfix.locating.fixes import Fixes
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.topics import level
from crossfix.shared.transport.wire import SEQUENCE_MASK


class SilabsOutput(Output):
    """Publishes `silabs/aoa/position/<positioning id>/<tag>`."""

    def __init__(self, positioning_id: str) -> None:
        self._positioning_id = positioning_id

    def send(self, news: News) -> list[Message]:
        """Return the messages."""
        return [] if news.tracks is None else _position_messages(news.tracks, self._positioning_id)


def _position_messages(fixes: Fixes, positioning_id: str) -> list[Message]:
    """Return one message for each answered fix. The vendor's readers need every key, and a number in each."""
    fixes = fixes[fixes.answered]
    prefix = f"silabs/aoa/position/{level(positioning_id)}/"
    stdev_m = np.sqrt(np.nan_to_num(fixes.covariance_m2[:, (0, 1), (0, 1)]).clip(min=0))
    columns = {
        "x": fixes.position_m[:, 0],
        "x_stdev": stdev_m[:, 0],
        "y": fixes.position_m[:, 1],
        "y_stdev": stdev_m[:, 1],
        "z": fixes.position_m[:, 2],
        "z_stdev": stdev_m.max(axis=1),  # Fixes carry no variance of height.
    }
    rows = np.stack(list(columns.values()), axis=1).astype(float).round(4).tolist()
    return [
        Message(prefix + level(tag), orjson.dumps(dict(zip(columns, row, strict=True), sequence=sequence)))
        for tag, row, sequence in zip(fixes.tag.tolist(), rows, (fixes.sequence & SEQUENCE_MASK).tolist(), strict=True)
    ]
