"""What the tests of `crossfix import` share."""

import numpy as np
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.importers.site_text import site_text
from crossfix.locating.engines import open_engine
from crossfix.shared.site import load_site

HERE, THERE = (2.0, 4.0, 1.2), (6.0, 1.5, 1.2)


def run(*arguments):
    result = CliRunner().invoke(app, ["import", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def worst_m(site_file, joined, truth_m):
    return np.linalg.norm(open_engine(load_site(site_file)).locate(joined).position_m - truth_m, axis=1).max()


def saved(site, folder):
    (folder / "own.toml").write_text(site_text(site, []))
    return folder / "own.toml"


def with_ids(site, *ids):
    anchors = [anchor.model_dump() | {"id": name} for anchor, name in zip(site.anchors, ids, strict=True)]
    return site.changed(anchors=anchors)
