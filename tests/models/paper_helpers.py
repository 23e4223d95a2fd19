"""What the tests of both papers' models share."""

import numpy as np
import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.shared.reports import join
from crossfix.shared.reports.correction import calibrated
from tests.bus import Bus


def invoke(*arguments):
    """Run a command in this process, which has torch loaded already, and return what it prints."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def live_topic_kinds(site, engine, reports):
    """Check that anchors and server together give the offline positions, and return the kinds of message they sent."""
    bus = Bus(site, engine)
    for sequence in np.unique(reports.sequence):
        bus.hear(reports[reports.sequence == sequence])
        bus.wait(0.5)
    raws = [row["raw"] for row in bus.rows("positions")]
    live_m = np.array([[raw["x_m"], raw["y_m"]] for raw in raws if "tracked" not in raw])
    offline = engine.locate(calibrated(engine.site, join(reports)))
    assert len(live_m) and live_m == pytest.approx(offline.position_m[offline.answered, :2], abs=2e-3)
    return {bus.server.topics.parse(message.topic)[0] for message in bus.sent}
