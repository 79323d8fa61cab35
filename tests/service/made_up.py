"""Statuses, verdicts and rows for tests that need no daemon."""

from decimal import Decimal

import msgspec

from tickpaper.rows import Fill
from tickpaper.service.status import AccountStatus, Status, SymbolStatus
from tickpaper.service.verdicts import Finding, Look

ONE = Decimal(1)


def _blank(struct, **given):
    return struct(
        **{each.name: each.type() for each in msgspec.structs.fields(struct) if each.required} | given
    )


def account(strategy, **given):
    return _blank(AccountStatus, **{"strategy": strategy, "standing": "trading"} | given)


def status(time_ns, up=True, **given):
    symbols = [SymbolStatus("BTCUSDT", up, 1, 0, 0, 0, 0, {})]
    known = {"time_ns": time_ns, "connections_open": int(up), "connections_wanted": 1, "symbols": symbols}
    return _blank(Status, **known | given)


def look(time_ns, verdict, start_ns=0):
    return Look(time_ns, 3, {"a": Finding(verdict, "Because.", "", [], 5, 1, 9, 40, start_ns)})


def fill(time_ns, strategy, order_id="", symbol="BTCUSDT", purpose="signal"):
    return Fill(
        time_ns, strategy, symbol, order_id, "buy", 100 * ONE, ONE, ONE, "taker", ONE, ONE, purpose, 1, 1, 1
    )
