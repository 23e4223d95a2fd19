import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.ops.deployment.sources import Sources
from crossfix.shared.errors import InputError


def test_each_unit_reads_the_port_that_it_was_given(room_file, tmp_path):
    options = ["--input", "/dev/ttyUSB2", "--input", "a2=udp://0.0.0.0:5000", "--baud", "1000000"]
    arguments = ["init", "--site", room_file, "--deploy", tmp_path / "deploy", "--broker-host", "localhost", *options]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    first, second = (path.read_text() for path in sorted(tmp_path.glob("deploy/anchors/*a[12]/*.service")))
    assert "--source ublox --input /dev/ttyUSB2 --baud 1000000" in first
    assert "--source ublox --input udp://0.0.0.0:5000" in second


def test_one_ublox_anchor_among_others(room):
    assert Sources(inputs=["a1=/dev/ttyACM0"]).options(room)[:2] == [
        "--source ublox --input /dev/ttyACM0",
        "--source report",
    ]


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        (Sources(inputs=["/dev/tty\nUser=root"]), "must be a device"),
        (Sources(inputs=["a9=/dev/ttyUSB0"]), "no anchor 'a9'"),
        (Sources("silabs", ["/dev/ttyUSB0"]), "for u-blox anchors"),
        (Sources(baud=9600), "for u-blox anchors"),
    ],
)
def test_wrong_inputs_are_refused(room, sources, words):
    with pytest.raises(InputError, match=words):
        sources.options(room)
