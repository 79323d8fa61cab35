"""`tickpaper scenarios`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tickpaper import InputError, iso_time
from tickpaper.commands import (
    AsJson,
    Symbol,
    check_output,
    print_json,
    print_table,
    read_positions,
    replacing,
    say,
    warn,
    write_csv,
)

if TYPE_CHECKING:
    from tickpaper.datasets import Candles
    from tickpaper_strategies.flow.scenarios import Summary

CHART_FORMATS = ("png", "svg", "pdf")
DEFAULT_NOTIONAL, LARGEST_NOTIONAL = 1000.0, 1e10


def scenarios(
    inputs: Annotated[list[Path], Argument(metavar="CANDLES...", help="Paths start at their last close.")],
    symbol: Symbol = None,
    notional: Annotated[float | None, Option(help="USDT held, 1000 by default; negative is short.")] = None,
    state_dir: Annotated[Path | None, Option(help="Take open positions from this state folder.")] = None,
    strategy: Annotated[str | None, Option(help="Whose account, if the folder has several.")] = None,
    bars: Annotated[int, Option(min=1, max=1000, help="How many bars ahead.")] = 24,
    paths: Annotated[int, Option(min=1, help="How many paths to draw.")] = 10_000,
    confidence: Annotated[list[float] | None, Option(help="In percent; 95 and 99. Repeatable.")] = None,
    model: Annotated[Path | None, Option(help="A flow_trader model, in place of the starter.")] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same paths.")] = 0,
    chart: Annotated[Path | None, Option("--output", "-o", help="A chart: .png, .svg or .pdf.")] = None,
    rows: Annotated[Path | None, Option(help="Write every path to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Sample return paths, with value at risk and expected shortfall."""
    from tickpaper.serving import load_model
    from tickpaper_strategies.flow.forecast import trader_contract
    from tickpaper_strategies.flow.scenarios import simulate
    from tickpaper_strategies.flow.trader import STARTER

    if chart and chart.suffix[1:].lower() not in CHART_FORMATS:
        raise InputError(f"{chart} must end in .png, .svg or .pdf")
    for output in filter(None, (chart, rows)):
        check_output(output, [*inputs, model or STARTER])
    held = _held(notional, state_dir, strategy, symbol)
    flow = load_model(model or STARTER)
    contract = trader_contract(flow)
    series = _series(inputs, symbol, contract.interval, held)
    found = simulate(flow, series, held, paths, bars, confidence or (95, 99), seed)
    if contract.trained_on and found.summary.time_ns < contract.trained_on[1]:
        warn(f"the model has seen data up to {iso_time(contract.trained_on[1])}, later than these candles")
    if rows:
        write_csv(rows, found.rows())
    if chart:
        from tickpaper_strategies.flow.chart import draw

        with replacing(chart) as file:
            draw(found, _title(found.summary), file, chart.suffix[1:].lower())
        say(f"Wrote {chart}.")
    if as_json:
        print_json(found.summary)
    else:
        _print_summary(found.summary)


def _held(
    notional: float | None, state_dir: Path | None, strategy: str | None, symbol: str | None
) -> dict[str, float] | float:
    """An account's quantity of each symbol, or else a notional."""
    if state_dir is None:
        if strategy:
            raise InputError("--strategy needs --state-dir, the folder that holds its account")
        if notional is not None and not 0 < abs(notional) <= LARGEST_NOTIONAL:
            raise InputError(f"--notional must be within ±{LARGEST_NOTIONAL:,.0f} USDT, and not 0")
        return notional or DEFAULT_NOTIONAL
    if notional is not None:
        raise InputError("give --notional or --state-dir, not both")
    strategy, positions = read_positions(state_dir, strategy)
    held = {name: qty for name, qty in positions.items() if not symbol or name == symbol.upper()}
    if not held:
        raise InputError(
            f"{strategy} has no open position{f' in {symbol}' if symbol else ''}; try --notional"
        )
    return held


def _series(
    inputs: list[Path], symbol: str | None, interval: str | None, held: dict[str, float] | float
) -> list["Candles"]:
    from tickpaper.datasets import read_candles

    series = {candles.symbol: candles for candles in read_candles(inputs, warn, symbol, interval)}
    if not isinstance(held, dict):
        if len(series) > 1:
            raise InputError(f"the candles are of {', '.join(series)}; choose one with --symbol")
        return list(series.values())
    if missing := [name for name in held if name not in series]:
        raise InputError(
            f"the account holds {', '.join(missing)} too; give its candles, or choose a --symbol"
        )
    return [series[name] for name in sorted(held)]


def _title(summary: "Summary") -> str:
    positions = (
        f"{'long' if at.notional > 0 else 'short'} {abs(at.notional):,.2f} USDT of {name} at {at.price:.8g}"
        for name, at in summary.positions.items()
    )
    return f"From {iso_time(summary.time_ns)}, {' and '.join(positions)}"


def _print_summary(summary: "Summary") -> None:
    print(f"{_title(summary)}: {summary.paths:,} paths of {summary.bars} bars of {summary.interval}.")
    print_table(
        ("source", "confidence", "value at risk", "expected shortfall"),
        [
            (
                name,
                f"{level.confidence_pct:g}%",
                f"{tail.value_at_risk:,.2f}",
                f"{tail.expected_shortfall:,.2f}",
            )
            for level in summary.levels
            for name, tail in (("flow", level.model), ("history", level.history))
            if tail
        ],
    )
    print("Losses in USDT after the last bar, before fees, funding, stops and liquidation.")
    print("The flow starts from the latest volatility. History is every run of as many bars in the candles.")
