import json

import numpy as np

from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.outputs.silabs import SilabsOutput
from crossfix.locating.fixes import Fixes


def test_every_key_is_there_and_tags_stay_one_level():
    fixes = Fixes(
        position_m=np.array([[2.0, 3.73, 1.0], [np.nan] * 3]),
        covariance_m2=np.tile(np.diag([0.01, 0.04]), (2, 1, 1)),
        radius95_m=np.ones(2),
        anchors=np.array([3, 1]),
        bearings=np.empty((2, 0, 3)),
        with_height_m2=np.zeros((2, 3)),
        tag=np.array(["a/#", "b"], object),
        sequence=np.array([65_536 + 4711, 1]),
        time_s=np.zeros(2),
    )
    (message,) = SilabsOutput("positioning-hall").send(News(0, tracks=fixes))
    assert message.topic == "silabs/aoa/position/positioning-hall/a%2F%23"
    stdevs = {"x_stdev": 0.1, "y_stdev": 0.2, "z_stdev": 0.2}
    assert json.loads(message.payload) == {"x": 2.0, "y": 3.73, "z": 1.0, "sequence": 4711} | stdevs
