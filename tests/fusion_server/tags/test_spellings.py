"""One tag, however each make of anchor spells its address."""

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.shared.reports.identities import identity_of
from crossfix.shared.transport.topics import partition_of
from tests.bus import Bus
from tests.helpers import plane_waves

SPELLINGS = ["0A1B2C3D4E5F", "ble-pd-0A1B2C3D4E5F", "0a:1b:2c:3d:4e:5f", "0A-1B-2C-3D-4E-5F", "0a1b.2c3d.4e5f"]


def test_all_spellings_go_to_one_worker():
    assert set(map(identity_of, SPELLINGS)) == {"0A1B2C3D4E5F"}
    assert len(set(partition_of(np.array(SPELLINGS, object), 1024))) == 1
    assert not any(map(identity_of, ["cart", "0A1B2C3D4E5", "0A1B2C3D4E5G", "tag-0A1B2C3D4E5F", "x" * 50]))


@pytest.mark.parametrize(
    ("listed", "ids"),
    [([], [SPELLINGS[1]] * 2), (SPELLINGS[2:3], [SPELLINGS[2]] * 2), (SPELLINGS[:2], SPELLINGS[1::-1])],
)
def test_a_tag_keeps_its_listed_id_or_else_its_first(room, listed, ids):
    site = room.changed(tags=dict.fromkeys(listed, "Cart"))
    bus = Bus(site, open_engine(site))
    for sequence, spelling in enumerate(SPELLINGS[1::-1]):
        bus.hear(plane_waves(site, [[3, 3, 1.2]], tag=spelling, first_sequence=sequence))
        bus.wait(1, 0.25)
    assert [row["tag"] for row in bus.rows("positions")] == ids
    bus.server.close()
