"""Writing a calibrated site over the text of the site file that it came from."""

import os
from collections.abc import MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Comment, Table, Whitespace

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, Target, claim, path_of, write_files
from crossfix.shared.files.tables import FORMATS
from crossfix.shared.site import BUILTIN, Site
from crossfix.survey.calibration.held_out import Fit


def _update(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
    """Set the keys whose values changed, and leave the text of all others as it is."""
    # Comments at the end of a table introduce the next one, so new keys go above them.
    body = table.value.body if isinstance(table, Table) else []
    tail: list[Any] = []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        tail.insert(0, body.pop())
    for key, value in new.items():
        if value == old.get(key):
            continue
        if isinstance(value, dict):
            if key not in table:
                table[key] = {}
            _update(table[key], old[key], value)
        else:
            table[key] = value
    body.extend(tail)


def prior_path(out: Path) -> Path:
    """Return where the prior of a site file goes."""
    return out.with_name(f"{out.stem}.prior.npz")


def claim_site(out: Path, *, force: bool, inputs: list[Path], with_prior: bool) -> OutputFile:
    """Check, before the fit starts, that the site file and any prior can be written and that nothing would be lost."""
    if out.suffix.lower() in FORMATS:
        raise InputError(f"--out {out} is a recording's name. Give the new site file's, such as --out calibrated.toml")
    output = claim(out, "calibrate", force=force, inputs=inputs)
    if with_prior:
        claim(prior_path(out), "calibrate", force=force, inputs=inputs)
    return output


def _keep_model_in_reach(document: MutableMapping[str, Any], site: Site, folder: Path) -> None:
    """Point a relative `model` at the same bundle from another folder."""
    if site.model and site.model_path != BUILTIN and folder.resolve() != site.folder.resolve():
        document["model"] = Path(os.path.relpath(site.folder.resolve(), folder.resolve()), site.model).as_posix()


def put_fitted(document: Any, given: Site, fitted: Site) -> None:
    """Set the keys that a fit has changed, in the tables of the site file that holds `given`."""
    for table in document["anchors"]:
        old, new = (site.anchors[given.anchor_index[table["id"]]].model_dump(mode="json") for site in (given, fitted))
        _update(table, old, new)
    for table, old_wall, new_wall in zip(document.get("walls", ()), given.walls, fitted.walls, strict=True):
        _update(table, old_wall.model_dump(), new_wall.model_dump())
    for table in document.get("floors", ()):
        index = given.building.floor_names.index(table["name"])
        _update(table, given.floors[index].model_dump(), fitted.floors[index].model_dump())
    _update(document, *(site.model_dump(mode="json", include={"error_model", "materials"}) for site in (given, fitted)))


def write_site(source: Path, given: Site, fit: Fit, out: Target) -> None:
    """Write `source`, which holds `given`, with the fitted keys changed and every comment kept."""
    document: Any = tomlkit.parse(source.read_bytes().decode("utf-8-sig"))
    put_fitted(document, given, fit.site)
    _keep_model_in_reach(document, given, path_of(out).parent)
    files: dict[Target, bytes] = {}
    if fit.occupancy is None:
        document.pop("prior", None)
    else:
        prior = prior_path(path_of(out))
        files[replace(out, path=prior) if isinstance(out, OutputFile) else prior] = fit.occupancy.to_npz()
        _update(document, {"prior": {"file": None}}, {"prior": {"file": prior.name}})
    write_files(files | {out: tomlkit.dumps(document).encode()})
