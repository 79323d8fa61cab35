"""Reads the status of symbols and accounts off the engine, changing nothing in it."""

from collections.abc import Iterable

import numpy as np

from tickpaper.arrays import Array
from tickpaper.engine.desk import Desk
from tickpaper.engine.engine import Engine
from tickpaper.engine.plugins import health_of
from tickpaper.engine.summary import summarise
from tickpaper.service.status import AccountStatus, PositionStatus, SymbolStatus
from tickpaper.units import MILLISECOND, SECOND

DRIFT_SURVEYS = 60  # about a minute


class Survey:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._drift: dict[str, Array] = {}

    def symbols(self, followed: Iterable[str], now_ns: int) -> list[SymbolStatus]:
        return [self._symbol(symbol, now_ns) for symbol in sorted(followed)]

    def accounts(self) -> list[AccountStatus]:
        return [_account(desk) for desk in self._engine.desks.values()]

    def _symbol(self, symbol: str, now_ns: int) -> SymbolStatus:
        listing = self._engine.listings.get(symbol)
        if listing is None or not listing.market.time_ns:
            return SymbolStatus(symbol, False, 0.0, None, None, 0, 0.0, {})
        market = listing.market
        drift = self._drift.setdefault(symbol, np.zeros_like(market.normalised))
        if market.warm and market.tradable(now_ns):
            drift += (market.normalised - drift) / DRIFT_SURVEYS
        received_ns, exchange_ms, _ = market.book_stamp
        return SymbolStatus(
            symbol,
            market.tradable(now_ns),
            market.mid,
            (now_ns - market.time_ns) / SECOND,
            (received_ns - exchange_ms * MILLISECOND) / SECOND,
            listing.state.resyncs,
            max(map(abs, drift.tolist())),
            {
                name: health_of(gate.gate) | {"scale": gate.verdict()[0]}
                for name, gate in listing.gates.items()
            },
        )


def _account(desk: Desk) -> AccountStatus:
    summary, total, account = summarise(desk), desk.broker.valuation(), desk.account.state
    refusal = desk.refusal()
    positions = []
    for symbol, held in sorted(account.positions.items()):
        venue = desk.broker.venues[symbol]
        pnl = float(desk.broker.value(venue).unrealised_pnl)
        positions.append(
            PositionStatus(symbol, float(held.qty), float(held.entry_price), venue.market.mark, pnl)
        )
    health = {symbol: health_of(trader.strategy) for symbol, trader in desk.traders.items()}
    return AccountStatus(
        summary.strategy,
        summary.kind,
        summary.standing,
        desk.state.failure or (refusal.detail if refusal else ""),
        summary.epoch,
        float(summary.balance),
        float(summary.equity),
        float(summary.net_pnl),
        max(0.0, float(1 - summary.equity / account.peak_equity)) if account.peak_equity > 0 else 1.0,
        float(total.gross),
        float(total.net),
        float(summary.fees),
        float(summary.funding),
        sum(len(trader.venue.orders) for trader in desk.traders.values()),
        dict(account.fills),
        dict(account.refusals),
        positions,
        {symbol: figures for symbol, figures in health.items() if figures},
    )
