"""`crossfix calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force, RecordingFiles, SiteFile

PriorSwitch = Annotated[
    bool | None,
    typer.Option(
        "--prior/--no-prior",
        help="Whether to learn where tags go. By default, only from a large survey of five or more tags.",
    ),
]


def command(
    site_file: SiteFile,
    recordings: RecordingFiles,
    out: Annotated[Path, typer.Option(metavar="SITE", help="The new site file. A learned prior goes beside it.")],
    prior: PriorSwitch = None,
    force: Force = False,
) -> None:
    """Fit the anchors' poses and errors to a survey or a walk, and write a new site file.

    Anchors with surveyed = false are placed too, which needs no ground truth.
    """
    from crossfix.joining.recordings import load_joined
    from crossfix.shared.site import load_site
    from crossfix.survey.calibration.calibrate import calibrate
    from crossfix.survey.calibration.site_file import claim_site, write_site
    from crossfix.survey.calibration.summary import summary

    # The site file is not among the inputs that may never be replaced, since the output is that same text, edited.
    output = claim_site(out, force=force, inputs=recordings, with_prior=prior is not False)
    site = load_site(site_file)
    joined = load_joined(site, recordings, calibrated=False)
    calibration = calibrate(site, joined, prior=prior, progress=lambda stage: typer.echo(f"{stage} ...", err=True))
    write_site(site_file, site, calibration.fit, output)
    typer.echo("\n".join(summary(site, calibration)))
    typer.echo(f"\nWrote {out}")
