"""Our simulator's cluttered rooms beside the measured breakroom: how far the strongest wave is from the truth.

python -m benchmarks.residuals DATA

Errors are in direction cosines, outwards from the boresight and around it. A spread is half the middle 68%.
"""

from pathlib import Path

import numpy as np
import typer

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.models.tuples.simulation import simulated
from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site, load_site

#: The trait that says how cluttered a scene is, and its value in the most cluttered quarter.
CLUTTER, CLUTTERED = 1, 0.7


def show(name: str, site: Site, joined: Joined) -> None:
    """Print a row for each band of angles off the boresight."""
    offset_m = joined.truth_m[:, None] - site.positions_m
    true, found = (
        np.einsum("fax,axl->fal", each / np.linalg.norm(each, axis=2, keepdims=True), site.rotations)[..., 1:] @ [1, 1j]
        for each in (offset_m, open_engine(site, name="likelihood").locate(joined, bearings=True).bearings)
    )
    error, off_deg = (found - true) * np.abs(true) / true, np.degrees(np.arcsin(np.abs(true)))
    reports, cosines = joined.reports, true[joined.fix, joined.reports.anchor, None]
    wave = np.exp(1j * WAVENUMBER_RAD_M[reports.channel, None] * (cosines.conj() * (site.elements_m[0] @ [1, 1j])).real)
    explained = np.abs(np.vecdot(wave, reports.iq)) ** 2 / np.vecdot(reports.iq, reports.iq).real / wave.shape[1]
    link = np.unique(joined.fix * len(site.anchors) + reports.anchor, return_inverse=True)[1]
    stronger = reports.rssi_dbm >= (np.bincount(link, reports.rssi_dbm) / np.bincount(link))[link]
    for low_deg, high_deg in ((0, 45), (45, 70)):
        band = (off_deg >= low_deg) & (off_deg < high_deg) & np.isfinite(error)
        outwards, around = (np.quantile(part[band], [0.16, 0.5, 0.84]) for part in (error.real, error.imag))
        rows = band[joined.fix, reports.anchor]
        shares = ", ".join(f"{np.median(explained[rows & port]):.0%}" for port in (stronger, ~stronger))
        print(
            f"| {name}, {low_deg} to {high_deg} degrees | {outwards[1]:+.2f} "
            f"| {np.ptp(outwards) / 2:.2f}, {np.ptp(around) / 2:.2f} | {shares} |"
        )


def main(data: Path) -> None:
    """Compare the `train` file with simulated fixes in the same site."""
    site = load_site(data / "breakroom" / "site.toml")
    print("| | Median outwards | Spread outwards, around | Explained: stronger, weaker port |\n" + "|---" * 4 + "|")
    show("Measured", site, load_joined(site, [data / "breakroom" / "train.parquet"]))
    heard = simulated(site, np.random.default_rng(0), 6000, outside_share=0)
    show("Simulated", site, heard[heard.traits[:, CLUTTER] > CLUTTERED].joined(site))


if __name__ == "__main__":
    typer.run(main)
