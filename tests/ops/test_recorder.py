import pytest

from crossfix.joining.recordings import load_joined
from crossfix.ops.recorder import save
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile
from tests.helpers import plane_waves


@pytest.mark.parametrize("name", ["walk.parquet", "walk.csv", "walk.tsv", "walk.jsonl"])
def test_a_recording_is_private_and_replaced_only_by_force_once_the_new_one_is_whole(room, tmp_path, name):
    out, fix = tmp_path / name, plane_waves(room, [[2, 2, 1.2]])
    save(room, OutputFile(out, "record"), iter([fix]))
    first = out.read_bytes()
    assert out.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="never replaces a file"):
        save(room, OutputFile(out, "record"), iter([fix]))
    assert save(room, OutputFile(out, "record", force=True), iter([])) == 0

    def batches():
        yield plane_waves(room, [[3, 2, 1.2], [4, 2, 1.2]])
        assert out.read_bytes() == first
        assert (tmp_path / "walk.unfinished.csv").stat().st_mode & 0o777 == 0o600

    save(room, OutputFile(out, "record", force=True), batches())
    assert load_joined(room, [out]).truth_m[:, 0].tolist() == [3, 4]
