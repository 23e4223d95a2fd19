"""`crossfix bench`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import DEMO_FOLDER, EngineName, Model, OptionalSiteFile


def command(
    site_file: OptionalSiteFile = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="RECORDING", help="The reports to play. By default simulated ones.")
    ] = None,
    model: Model = None,
    engine: EngineName = None,
    tags: Annotated[int, typer.Option(min=1, max=100_000, help="How many tags send.")] = 200,
    rate_hz: Annotated[float, typer.Option(min=0.1, max=1000, help="Packets a second from each tag.")] = 10.0,
    duration_s: Annotated[float, typer.Option(min=1, max=86_400, help="How long to measure.")] = 10.0,
    reports: Annotated[bool, typer.Option(help="Send each report as JSON on report/<anchor>.")] = False,
    message_s: Annotated[
        float, typer.Option(min=0, max=1, help="With --reports, a message holds the packets of this long, not one.")
    ] = 0.0,
    gateway: Annotated[bool, typer.Option(help="Host all anchors in one process.")] = False,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many servers share the site's partitions.")] = 1,
    broker: Annotated[
        str | None, typer.Option(metavar="URL", help="An idle broker. By default Mosquitto or amqtt is started.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", envvar="CROSSFIX_JSON", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure a whole site on this machine under a steady load."""
    from functools import partial

    import orjson

    from crossfix.ops.bench import Bench, run_bench
    from crossfix.ops.bench_radios import JsonRadios
    from crossfix.shared.site import BUILTIN

    if site_file is None and model is None and engine is None:
        model = BUILTIN
    site_file = site_file or DEMO_FOLDER / "site.toml"
    radios = partial(JsonRadios, message_s=message_s) if reports else None
    bench = Bench(site_file, replay, model, engine, tags, rate_hz, duration_s, radios, broker, gateway, workers)
    result = run_bench(bench)
    if as_json:
        typer.echo(orjson.dumps(result).decode())
        return

    def listed(figures: dict[str, float] | dict[str, int], unit: str = "") -> str:
        return ", ".join(f"{name} {value:,}{unit}" for name, value in figures.items()) or "none"

    lines = {
        "through": result.broker,
        "offered": f"{result.offered_hz:,.0f} packets a second",
        "positions": f"{result.fixes_hz:,.0f} a second, {result.missing:,} missing",
        "longest gap": f"{result.longest_gap_s:g} s between two positions of a tag",
        "latency": listed(result.latency_ms, " ms"),
        "GET /tags/{id}": listed(result.rest_ms, " ms"),
        "dropped": listed(result.drops),
    } | {
        name: f"{used_us:,.1f} µs of processor time a fix, {max(result.memory_mb[name])} MB"
        for name, used_us in result.cpu_us.items()
    }
    typer.echo("\n".join(f"{name:<15} {text}" for name, text in lines.items()))
