"""`tickpaper patterns`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tickpaper import InputError
from tickpaper.commands import (
    DEFAULT_CONFIG,
    AsJson,
    Symbol,
    check_output,
    print_json,
    print_table,
    read_strategy_params,
    replacing,
    say,
    warn,
    write_csv,
)

if TYPE_CHECKING:
    from tickpaper_strategies.hopfield_patterns.scanner import ScanParams
    from tickpaper_strategies.hopfield_patterns.study import Outcome

FORMATS = (".png", ".svg", ".pdf")
DEFAULT_HORIZONS = (6, 24, 72)
MAX_HORIZONS, MAX_SYMBOLS = 6, 20


def patterns(
    inputs: Annotated[list[Path], Argument(metavar="CANDLES...", help="Candle files.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The chart: .png, .svg, or .pdf for a close-up of every match.")
    ] = Path("patterns.png"),
    config: Annotated[
        Path | None,
        Option("--config", "-c", help=f"Has your own templates. By default {DEFAULT_CONFIG}, if it exists."),
    ] = None,
    strategy: Annotated[
        str | None, Option(help="Scan as this one of the config's does, not the first.")
    ] = None,
    symbol: Symbol = None,
    interval: Annotated[str | None, Option(help="Join the candles into these bars, such as 4h.")] = None,
    horizon: Annotated[
        list[int] | None,
        Option(min=1, max=100_000, help="Bars ahead for returns. Repeatable; by default 6, 24, 72."),
    ] = None,
    rows: Annotated[Path | None, Option(help="Write each formation to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find chart patterns in candles, draw them, and show what the price did next."""
    from tickpaper.datasets import common_interval, read_candles
    from tickpaper_strategies.hopfield_patterns import charts, study
    from tickpaper_strategies.hopfield_patterns.scanner import scanner_for

    if output.suffix.lower() not in FORMATS:
        raise InputError(f"cannot draw {output}; end its name with one of {', '.join(FORMATS)}")
    if len(horizons := sorted(set(horizon or DEFAULT_HORIZONS))) > MAX_HORIZONS:
        raise InputError(f"--horizon is given {len(horizons)} times, and the limit is {MAX_HORIZONS}")
    if rows and rows.resolve() == output.resolve():
        raise InputError(f"--rows and --output both name {output}; give each its own file")
    for path in filter(None, (output, rows)):
        check_output(path, [*inputs, config or DEFAULT_CONFIG])
    scanner = scanner_for(_scan_params(config, strategy))
    series = read_candles(inputs, warn, symbol, interval)
    if len(series) > MAX_SYMBOLS:
        raise InputError(
            f"there are {len(series)} symbols, and a chart holds {MAX_SYMBOLS}; give fewer files, or --symbol"
        )
    common_interval(series, "--interval")

    studies = [study.scan_candles(scanner, candles) for candles in series]
    returns = study.forward_returns(studies, scanner.templates, horizons)
    formations = study.formation_columns(studies, horizons)
    scans, matches = sum(len(each.bars) for each in studies), sum(each.matches for each in studies)
    with replacing(output) as file:
        charts.draw(studies, returns, file, output.suffix[1:].lower())
    if rows:
        write_csv(rows, formations)
    if as_json:
        listed = [dict(zip(formations, row, strict=True)) for row in zip(*formations.values(), strict=True)]
        found = {"scans": scans, "matches": matches, "forward_returns": returns, "formations": listed}
        print_json(found)
    else:
        print(
            f"{matches:,} of {scans:,} scans matched ({matches / scans:.2%}). "
            f"Formations: {len(formations['pattern']):,}."
        )
        calls: dict[str, str] = {name: template.direction for name, template in scanner.templates.items()}
        _print_returns(returns, calls, horizons)
    say(f"Wrote {output}.")


def _scan_params(config: Path | None, strategy: str | None) -> "ScanParams":
    from tickpaper_strategies.hopfield_patterns.recall import KIND
    from tickpaper_strategies.hopfield_patterns.scanner import ScanParams

    found: tuple[str, ScanParams] | None = read_strategy_params(KIND, config, strategy)
    if found is None:
        if config:
            warn(f"{config} has no {KIND} strategy, so the scan has its default settings")
        return ScanParams()
    name, params = found
    say(f"Scanning as [strategies.{name}] in {config or DEFAULT_CONFIG} does.")
    return params


def _print_returns(
    returns: dict[str, dict[int, "Outcome"]], calls: dict[str, str], horizons: list[int]
) -> None:
    def cells(found: "Outcome") -> tuple[str, str]:
        if found.mean_bps is None:
            return "-", "-"
        margin = "?" if found.margin_bps is None else f"{found.margin_bps:.0f}"
        return f"{found.mean_bps:+.0f} ± {margin}", f"{found.rose:.0%}"

    header = [title for horizon in horizons for title in (f"after {horizon}", "rose")]
    rows = [
        (
            name,
            calls.get(name, ""),
            f"{by[horizons[0]].count:,}",
            *(cell for each in by.values() for cell in cells(each)),
        )
        for name, by in returns.items()
    ]
    print_table(("pattern", "calls", "count", *header), rows, 2)
    print("Mean return in bps after that many bars, before costs, with its 95% interval.")
    print("By chance alone, about one cell in twenty differs from `every bar` by more than that.")
