"""Where each account stands now."""

from itertools import islice

import msgspec

from tickpaper.engine.desk import Desk
from tickpaper.engine.engine import Engine
from tickpaper.rows import AccountSummary
from tickpaper.units import ZERO


def summarise(desk: Desk) -> AccountSummary:
    account = desk.account.state
    unrealised = desk.broker.valuation().unrealised_pnl
    equity = account.balance + unrealised
    symbols = account.positions or islice(desk.traders, 1)  # a flat account says what it would use
    markets = [desk.traders[symbol].market for symbol in symbols]
    has_marks = all(market.ticker.mark_until_ns > market.time_ns for market in markets)
    return AccountSummary(
        desk.name,
        desk.settings.kind.rpartition("/")[2],
        desk.standing,
        account.starting_balance,
        account.balance,
        equity,
        desk.net_pnl(equity),
        account.totals.get("pnl", ZERO),
        unrealised,
        -account.totals.get("fee", ZERO),
        account.totals.get("funding", ZERO),
        sum(account.fills.values()),
        "mark" if has_marks else "mid",
        desk.state.bar_interval,
        account.epoch,
        msgspec.json.encode(account).decode(),
    )


def summarise_accounts(engine: Engine) -> list[AccountSummary]:
    return [summarise(desk) for desk in engine.desks.values()]
