"""Writing a calibrated site over the text of the site file that it came from."""

from dataclasses import replace
from pathlib import Path

from crossfix.files.edited_site import edited, keep_files_in_reach
from crossfix.files.tables import FORMATS
from crossfix.files.toml_rewrite import Values
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, Target, claim, path_of, write_files
from crossfix.shared.site import Site
from crossfix.shared.site.file import parse_values, read_contents
from crossfix.survey.calibration.held_out import FittedSite


def _update(table: Values, old: Values, new: Values) -> None:
    """Set the keys whose values changed. The others stay as they are written, or left out."""
    for key, value in new.items():
        if value == old.get(key):
            continue
        if isinstance(value, dict):
            _update(table.setdefault(key, {}), old[key], value)
        else:
            table[key] = value


def prior_path(out: Path) -> Path:
    """Return where the prior of a site file goes."""
    return out.with_name(f"{out.stem}.prior.npz")


def level_map_path(out: Path) -> Path:
    """Return where the level map of a site file goes."""
    return out.with_name(f"{out.stem}.levels.npz")


def claim_site(out: Path, *, force: bool, inputs: list[Path], with_prior: bool) -> OutputFile:
    """Check, before the fit starts, that the site file and any prior can be written and that nothing would be lost."""
    if out.suffix.lower() in FORMATS:
        raise InputError(f"--out {out} is a recording's name. Give the new site file's, such as --out calibrated.toml")
    output = claim(out, "calibrate", force=force, inputs=inputs)
    claim(level_map_path(out), "calibrate", force=force, inputs=inputs)
    if with_prior:
        claim(prior_path(out), "calibrate", force=force, inputs=inputs)
    return output


def put_fitted(values: Values, given: Site, fitted: Site) -> None:
    """Set the keys that a fit has changed, in the tables of the site file that holds `given`."""
    for table in values["anchors"]:
        old, new = (site.anchors[given.anchor_index[table["id"]]].model_dump(mode="json") for site in (given, fitted))
        _update(table, old, new)
    for table, old_wall, new_wall in zip(values.get("walls", ()), given.walls, fitted.walls, strict=True):
        _update(table, old_wall.model_dump(), new_wall.model_dump())
    for table in values.get("floors", ()):
        index = given.building.floor_names.index(table["name"])
        _update(table, given.floors[index].model_dump(), fitted.floors[index].model_dump())
    _update(values, *(site.model_dump(mode="json", include={"error_model", "materials"}) for site in (given, fitted)))


def write_site(source: Path, given: Site, fit: FittedSite, out: Target) -> None:
    """Write `source`, which holds `given`, with the fitted keys changed and every comment kept."""
    values = parse_values(contents := read_contents(source), source)
    put_fitted(values, given, fit.site)
    keep_files_in_reach(values, given.folder, path_of(out).parent)
    files: dict[Target, bytes] = {}
    if fit.occupancy is None:
        values.pop("prior", None)
    else:
        prior = prior_path(path_of(out))
        files[replace(out, path=prior) if isinstance(out, OutputFile) else prior] = fit.occupancy.to_npz()
        values.setdefault("prior", {})["file"] = prior.name
    if fit.level_map:
        level_map = level_map_path(path_of(out))
        files[replace(out, path=level_map) if isinstance(out, OutputFile) else level_map] = fit.level_map.to_npz()
        values["level_map"] = level_map.name
    elif fit.site.level_map is None:
        values.pop("level_map", None)
    write_files(files | {out: edited(contents, values, source)})
