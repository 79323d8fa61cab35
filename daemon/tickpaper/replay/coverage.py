"""What a finished replay's user must be told: what could not trade."""

from collections.abc import Iterator

from tickpaper.bars.series import series_name
from tickpaper.bybit.instruments import Catalogue
from tickpaper.engine.runner import StrategyRunner
from tickpaper.errors import InputError, Warn
from tickpaper.plugins.inputs import sources_of
from tickpaper.plugins.inspection import idle_hooks, undeclared_columns
from tickpaper.replay.run import Run
from tickpaper.rows import Notice


def check_coverage(run: Run, catalogue: Catalogue, book_symbols: set[str], warn: Warn) -> list[str]:
    """Say what could not be traded. Returns the symbols traded."""
    engine, settings = run.engine, run.engine.settings
    priced = sorted(symbol for symbol, feed in engine.feeds.items() if feed.market.mid)
    traded = [symbol for symbol in priced if symbol in engine.instruments]
    unbuilt = sorted(book_symbols.intersection(engine.feeds) - set(priced))
    if settings.symbols and not engine.feeds:
        warn(f"the input has no data for {', '.join(settings.symbols)}, so nothing was traded")
    elif unbuilt:
        warn(
            f"not traded: the input has changes to the book of {', '.join(unbuilt)}, but no snapshot came. "
            "One is sent only on connecting, so add the file before this one, such as the day before"
        )
    elif not priced:
        warn("the input has no order book and no trades, so nothing was traded")
    elif settings.universe and not engine.roster.ranking:
        warn("feed.universe found no turnover to choose by; a recording needs over a minute of trades")
    elif settings.bookless and (keys := run.needing_a_book()):
        warn(f"the input has trades but no order book, which {', '.join(keys)} cannot do without")
    for symbol in priced if engine.runners else ():
        if symbol not in traded:
            if not traded and not settings.bookless:
                raise InputError(catalogue.why_missing(symbol))
            warn(f"not traded: {catalogue.why_missing(symbol)}")
    for symbol in sorted(engine.feeds.keys() - priced - set(unbuilt)) if priced else ():
        warn(f"not traded: the input has no order book for {symbol}")
    for runner in engine.runners.values() if traded else ():
        for reason in _reasons_for_idling(runner, run):
            warn(reason)
    for key, plugin in run.plugins.items():
        if columns := undeclared_columns(plugin):
            warn(f"{key} gets NaN for {', '.join(columns)}, unless its BarNeed lists that under `columns`")
        for reason in idle_hooks(plugin):
            warn(f"{key} has a hook that is never called: {reason}")
    return traded


def idle_notices(run: Run) -> Iterator[Notice]:
    """So that a report can say why a strategy never traded."""
    for runner in run.engine.runners.values():
        for reason in () if runner.account.state.fills else _reasons_for_idling(runner, run):
            yield Notice(run.engine.clock.now_ns, "info", "idle", runner.name, "", reason)


def _reasons_for_idling(runner: StrategyRunner, run: Run) -> Iterator[str]:
    """A result of nothing must not be taken for a strategy that chose to stay out."""
    if not runner.traders:
        yield f"the input has none of the symbols of strategies.{runner.name}"
    wanted = runner.settings.model_inputs
    for symbol in dict.fromkeys(source.symbol for source in sources_of(wanted)) if wanted else ():
        if symbol and symbol not in run.engine.feeds:
            yield f"{runner.name} could not decide: its inputs need {symbol}, which the replay lacks"
    for key in [f"strategies.{runner.name}", *(f"gates.{gate}" for gate in runner.settings.gates)]:
        lineage = run.engine.roster.retrained.lineages.get(key)
        if lineage and not lineage.model and run.engine.settings.retrained()[key].awaits_model:
            why = "every fit failed" if lineage.failing else "the input is no longer than its window_days"
            yield f"{key} never had a model: {why}"
    named = getattr(run.plugins[f"strategies.{runner.name}"], "named_symbols", ())
    if missing := [symbol for symbol in named if symbol not in runner.traders]:
        yield f"{runner.name} has signals for {', '.join(missing):.200}, which this replay does not trade"
    elif named and not runner.account.state.orders:
        yield f"{runner.name} placed no order; check that its signals' times fall inside the input"
    if count := runner.account.state.refusals.get("invalid_signal"):
        yield f"{runner.name} gave {count:,} invalid answer(s), all ignored; see `export STATE refusals`"
    needs, has_book = run.plugins[f"strategies.{runner.name}"].bar_needs, not run.engine.settings.bookless
    for symbol, trader in runner.traders.items():
        feed = run.engine.feeds[symbol]
        if has_book and runner.settings.execution.style == "post_only" and not feed.market.recent_trades:
            yield f"the input has no trades for {symbol}, so no resting order of {runner.name} could fill"
        for need in trader.guard.bar_needs or needs:
            series = feed.bars.series.get(series_name(need.interval, need.columns))
            if series and len(series.bars) < need.warm_up:
                found = f"{len(series.bars)} of the {need.warm_up} {need.interval} bars that it needs"
                yield f"{runner.name} never finished warming up on {symbol}: the input has {found}"
