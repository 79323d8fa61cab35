"""Where each account stands now."""

from itertools import islice

import msgspec

from tickpaper.engine.engine import Engine
from tickpaper.engine.runner import StrategyRunner
from tickpaper.rows import AccountSummary
from tickpaper.units import ZERO


def summarise(runner: StrategyRunner) -> AccountSummary:
    account = runner.account.state
    unrealised = runner.broker.margin.total().unrealised_pnl
    equity = account.balance + unrealised
    symbols = account.positions or islice(runner.traders, 1)  # a flat account says what it would use
    markets = [runner.traders[symbol].market for symbol in symbols]
    has_marks = all(market.ticker.mark_until_ns > market.time_ns for market in markets)
    return AccountSummary(
        runner.name,
        runner.settings.kind.rpartition("/")[2],
        runner.standing,
        account.starting_balance,
        account.balance,
        equity,
        runner.account.net_pnl(equity),
        account.totals.get("pnl", ZERO),
        unrealised,
        -account.totals.get("fee", ZERO),
        account.totals.get("funding", ZERO),
        sum(account.fills.values()),
        "mark" if has_marks else "mid",
        runner.state.bar_interval,
        account.epoch,
        msgspec.json.encode(account).decode(),
    )


def summarise_accounts(engine: Engine) -> list[AccountSummary]:
    return [summarise(runner) for runner in engine.runners.values()]
