import pytest

from crossfix.joining.recordings import load_joined
from crossfix.shared.site import load_site
from tests.importers.importing import run
from tests.vendors import write_config


@pytest.fixture
def logs(tmp_path):
    """Write files into a folder, import it, and return the fixes."""

    def imported(site_file, files, *options):
        for name, text in files.items():
            (tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "logs" / name).write_text(text)
        options = [tmp_path / "logs" / option if option in files else option for option in options]
        imported.output = run(tmp_path / "logs", "--site", site_file, "--out", tmp_path / "out.parquet", *options)
        return load_joined(load_site(site_file), [tmp_path / "out.parquet"])

    return imported


@pytest.fixture
def hall_file(tmp_path):
    run(write_config(tmp_path), "--area", "0,0,8,6", "--tag-height", "1.2", "--out", tmp_path / "hall.toml")
    return tmp_path / "hall.toml"
