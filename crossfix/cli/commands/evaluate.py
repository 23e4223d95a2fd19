"""`crossfix evaluate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import EngineName, Force, Model, RecordingFiles, SiteFile, Track
from crossfix.shared.errors import InputError

#: How the further shares of a `Score` are printed.
SHARES = {
    "confidently_wrong": "confidently wrong: off by over 1 m and twice the radius",
    "right_floor": "on the right floor",
    "right_room": "in the right room",
    "inside_called_outside": "of the tags inside the area called outside",
    "outside_called_outside": "of the tags outside the area called outside",
}


def command(
    site_file: SiteFile,
    recordings: RecordingFiles,
    model: Model = None,
    engine: EngineName = None,
    track: Track = False,
    as_json: Annotated[bool, typer.Option("--json", envvar="CROSSFIX_JSON", help="Print the figures as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a page to sign, with each point, and plots of the errors.")
    ] = None,
    limit_m: Annotated[
        float, typer.Option(min=0.01, max=1000, help="For --report: 95% of each point's fixes must lie within this.")
    ] = 1.0,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=1_000_000,
            metavar="N",
            help="Cross-validate by point: score each Nth after calibrating on the rest.",
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Score positions against a recording's ground truth."""
    import orjson

    from crossfix.locating.engines import choose_engine, open_engine
    from crossfix.ops.doctor.answers import explain
    from crossfix.shared.site import BUILTIN, load_site
    from crossfix.survey.evaluation import located_files
    from crossfix.survey.score import score

    site = load_site(site_file)
    engine, model = choose_engine(site, model, engine)
    if folds is not None and (model not in (None, BUILTIN) or track):
        raise InputError(
            "--folds calibrates anew for each fold and scores fixes alone: it takes no --track, and no trained bundle, "
            "which may have seen the points. Give --model builtin or --engine likelihood"
        )
    if report is not None:
        from crossfix.ops.acceptance import judge, page, verdict
        from crossfix.ops.error_report import Errors, claim_report, write_report

        outputs = claim_report(report, force=force, inputs=recordings)
    opened = open_engine(site, model, engine)
    if folds is None:
        results = located_files(opened, recordings, track=track, bearings=report is not None)
    else:
        from crossfix.survey.calibration.cross_validation import cross_validated

        results = cross_validated(site, recordings, folds, engine, model, bearings=report is not None)
    if report is None:
        result = score(site, results)
    else:
        kept = list(results)
        result = score(site, kept)
        points = judge(site, kept, limit_m)
        method = f"{'Tracked' if track else 'Single fixes'} of the engine {opened.name}"
        method += f" with the model {opened.bundle_id}" if opened.bundle_id else ""
        method += f", cross-validated in {folds} folds" if folds else ""
        write_report(outputs, site, Errors.of(site, kept), partial(page, site, points, limit_m, method, recordings))
        typer.echo(verdict(points, limit_m), err=True)
        typer.echo("\n".join(f"Wrote {output.path}" for output in outputs), err=True)
    for line in explain(opened, recordings[0], result.answered):
        typer.echo(line, err=True)
    if as_json:
        typer.echo(orjson.dumps(result).decode())
        return
    typer.echo(f"fixes       {result.fixes}\nanswered    {result.answered:.1%}")
    if result.answered:
        typer.echo(f"mean        {result.mean_m:.3f} m\nmedian      {result.median_m:.3f} m")
        typer.echo(f"p95         {result.p95_m:.3f} m\nin radius95 {result.coverage95:.1%}")
    for name, words in SHARES.items():
        if (share := getattr(result, name)) is not None:
            typer.echo(f"{share:<11.1%} {words}")
