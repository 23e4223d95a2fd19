import os
import resource
import shutil
import signal
from contextlib import contextmanager

import pytest

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import claim, replacing, write_files


@pytest.fixture(params=["attribute", "hidden file"])
def out(request, tmp_path, monkeypatch):
    """A file that `locate` made, on a file system with extended attributes or without."""
    if request.param == "hidden file":
        monkeypatch.delattr(os, "setxattr", raising=False)
    write_files({claim(tmp_path / "out.csv", "locate"): b"first"})
    return tmp_path / "out.csv"


@contextmanager
def disk_full_at(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_command_replaces_its_own_output_and_another_needs_force(out):
    write_files({claim(out, "locate"): b"second"})
    with pytest.raises(InputError, match="was made by `crossfix locate`, not by `crossfix simulate`"):
        claim(out, "simulate")
    assert out.read_bytes() == b"second"
    write_files({claim(out, "simulate", force=True): b"third"})
    assert out.read_bytes() == b"third"
    with pytest.raises(InputError, match="was made by `crossfix simulate`"):
        claim(out, "locate")


def test_a_copied_protected_or_edited_file_is_the_users(out):
    with pytest.raises(InputError, match="nothing shows that"):
        claim(shutil.copyfile(out, out.with_name("copy.csv")), "locate")
    out.chmod(0o444)
    with pytest.raises(InputError, match="is read-only"):
        claim(out, "locate")
    out.chmod(0o644)
    out.write_bytes(b"fir5t")
    with pytest.raises(InputError, match="has been changed since"):
        claim(out, "locate")


def test_a_file_saved_during_the_work_stays(tmp_path):
    path = tmp_path / "new.csv"
    with pytest.raises(InputError, match="--force"), replacing(claim(path, "locate")) as stream:
        stream.write(b"positions")
        path.write_bytes(b"a survey")
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"a survey")]


def test_two_writers_at_once_do_not_mix(out):
    with replacing(claim(out, "locate")) as slow:
        slow.write(b"slow ")
        with replacing(claim(out, "locate")) as quick:
            quick.write(b"a quick writer's")
        assert out.read_bytes() == b"a quick writer's"
        slow.write(b"writer's")
    assert out.read_bytes() == b"slow writer's"


def test_a_full_disk_leaves_every_old_file_and_no_new_one(out):
    before = set(out.parent.iterdir())
    files = {claim(out, "locate"): b"fits", claim(out.with_name("large.csv"), "locate"): bytes(2 << 20)}
    with pytest.raises(InputError, match=r"cannot write .*large\.csv: File too large"), disk_full_at(1 << 20):
        write_files(files)
    assert (set(out.parent.iterdir()), out.read_bytes()) == (before, b"first")


def test_a_link_stays_and_hides_no_input(out):
    (link := out.with_name("latest.csv")).symlink_to(out.name)
    write_files({claim(link, "locate"): b"second"})
    assert (link.is_symlink(), out.read_bytes()) == (True, b"second")
    (twin := out.with_name("twin.csv")).hardlink_to(out)
    for name in (link, twin):
        with pytest.raises(InputError, match="is also an input"):
            claim(name, "locate", force=True, inputs=[out])


def test_a_mode_is_kept_unless_the_file_is_private(out):
    out.chmod(0o664)
    write_files({claim(out, "locate"): b"second"})
    assert out.stat().st_mode & 0o777 == 0o664
    with replacing(claim(out, "locate"), private=True) as stream:
        assert os.fstat(stream.fileno()).st_mode & 0o777 == 0o600
    assert out.stat().st_mode & 0o777 == 0o600


def test_what_cannot_be_written_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    claim(tmp_path / "empty", "locate")
    for name, cause in {".": "it is a folder", "pipe": "not an ordinary file", "empty/x": "Not a directory"}.items():
        with pytest.raises(InputError, match=cause):
            claim(tmp_path / name, "locate", force=True)
