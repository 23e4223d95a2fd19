"""Made-up rows for a history."""

import time

from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.tags.records import last_known


def sample(tag, time_s, zones=(), floor="", inside=True):
    place = {"x_m": 1.5, "y_m": 2.25, "z_m": 1.0, "radius95_m": 0.3, "anchors": 4}
    return {
        "tag": tag,
        "sequence": int(time_s),
        "time_s": time_s,
        **place,
        "zones": zones,
        "floor": floor,
        "inside": inside,
    }


def hear(writer, *tags):
    """Give a writer a position of each tag, now."""
    writer.send(News(time.time(), [last_known(sample(tag, time.time())) for tag in tags]))


def stored_tags(location):
    store = Store(str(location))
    try:
        return sorted(row["tag"] for row in store.positions(Filter(), None, 100_000))
    finally:
        store.database.close()
