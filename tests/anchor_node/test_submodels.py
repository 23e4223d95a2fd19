from crossfix.anchor_node.submodels import Submodels, open_distributed
from crossfix.shared.reports import Reports, join
from crossfix.shared.site import BUILTIN
from crossfix.shared.transport.drops import Drops


def test_an_anchor_whose_radio_sends_angles_to_a_model_says_what_to_do(room):
    drops, angles = Drops(), Reports.build(room, 1, tag="t", sequence=1, anchor=0, azimuth_deg=10)
    assert Submodels(open_distributed(room, BUILTIN), 0, drops).embed(join(angles), 0.0) == []
    assert drops.counts["unusable"] == 1
    assert "have the radio send IQ, or delete `model`" in drops.reasons["unusable"]
