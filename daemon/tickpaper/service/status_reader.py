"""Reads the status of symbols and accounts off the engine, changing nothing in it."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tickpaper.arrays import Array
from tickpaper.broker.orders import Order
from tickpaper.engine.engine import Engine
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.runner import StrategyRunner
from tickpaper.engine.summary import summarise
from tickpaper.service.slow_plugins import Meter
from tickpaper.service.status import AccountStatus, PositionStatus, RestingSide, RestingStatus, SymbolStatus
from tickpaper.units import MILLISECOND, SECOND

ROUND_EVERY_S = 1.0
DRIFT_ROUNDS = 60  # about a minute
UNBOOKED_FUNDING = "funding missed in a gap is not booked yet"

Health = dict[str, dict[str, float]]


class _Closeup(NamedTuple):
    drift: float
    gates: Health
    models: Health


class StatusReader:
    """What is slow to read, such as each model's health, is gathered bit by bit between frames."""

    def __init__(self, engine: Engine, meters: Mapping[str, Meter]) -> None:
        self._meters = meters
        self._engine = engine
        self._drift: dict[str, Array] = {}
        self._closeups: dict[str, _Closeup] = {}

    async def keep_looking(self) -> None:
        while True:
            for feed in list(self._engine.feeds.values()):
                self._look_at(feed)
                await asyncio.sleep(0)
            await asyncio.sleep(ROUND_EVERY_S)

    def symbols(self, followed: Iterable[str], now_ns: int) -> list[SymbolStatus]:
        return [self._symbol(symbol, now_ns) for symbol in sorted(followed)]

    def accounts(self) -> list[AccountStatus]:
        models: dict[str, Health] = {name: {} for name in self._engine.runners}
        for symbol, closeup in self._closeups.items():
            for name, figures in closeup.models.items():
                models[name][symbol] = figures
        return [_account(runner, models[name]) for name, runner in self._engine.runners.items()]

    def plugin_seconds(self) -> dict[str, float]:
        return {key.removeprefix("strategies."): meter.seconds for key, meter in self._meters.items()}

    def _look_at(self, feed: SymbolFeed) -> _Closeup:
        market = feed.market
        drift = self._drift.setdefault(market.symbol, np.zeros(len(market.normalised)))
        if market.warm and market.tradable(self._engine.clock.now_ns):
            drift += (market.normalised - drift) / DRIFT_ROUNDS
        gates = feed.gates.items()
        health = ((trader.account.name, trader.guard.health()) for trader in feed.traders)
        self._closeups[market.symbol] = _Closeup(
            max(map(abs, drift.tolist())),
            {name: gate.health() | {"scale": gate.verdict()[0]} for name, gate in gates},
            {name: figures for name, figures in health if figures},
        )
        return self._closeups[market.symbol]

    def _symbol(self, symbol: str, now_ns: int) -> SymbolStatus:
        feed = self._engine.feeds.get(symbol)
        if feed is None or not feed.market.time_ns:
            return SymbolStatus(symbol, False, 0.0, None, None, 0, 0.0, {})
        market, closeup = feed.market, self._closeups.get(symbol) or self._look_at(feed)
        received_ns, exchange_ms, _ = market.book_stamp
        return SymbolStatus(
            symbol,
            market.tradable(now_ns),
            market.mid,
            (now_ns - market.time_ns) / SECOND,
            (received_ns - exchange_ms * MILLISECOND) / SECOND,
            feed.state.resyncs,
            closeup.drift,
            closeup.gates,
        )


def _account(runner: StrategyRunner, models: Health) -> AccountStatus:
    summary, total, account = summarise(runner), runner.broker.margin.total(), runner.account.state
    refusal = runner.monitor.refusal()
    positions = []
    for symbol, held in sorted(account.positions.items()):
        holding = runner.broker.symbols[symbol].holding
        pnl = float(runner.broker.margin.value(holding).unrealised_pnl)
        positions.append(PositionStatus(symbol, float(held.qty), float(held.entry_price), holding.mark, pnl))
    return AccountStatus(
        summary.strategy,
        summary.kind,
        summary.standing,
        runner.state.failure
        or (refusal.detail if refusal else UNBOOKED_FUNDING if account.owed_funding else ""),
        summary.epoch,
        float(summary.balance),
        float(summary.equity),
        float(summary.net_pnl),
        max(0.0, float(1 - summary.equity / account.peak_equity)) if account.peak_equity > 0 else 1.0,
        float(total.gross),
        float(total.net),
        float(summary.fees),
        float(summary.funding),
        sum(len(orders.by_id) for orders in runner.broker.symbols.values()),
        dict(account.fills),
        dict(account.refusals),
        positions,
        models,
        list(_resting(runner)),
        runner.settings.is_portfolio,
    )


def _resting(runner: StrategyRunner) -> Iterator[RestingStatus]:
    for symbol, orders in runner.broker.symbols.items():
        if in_book := [order for order in orders.by_id.values() if order.status == "open" and order.price]:
            yield RestingStatus(symbol, orders.market.mid, _side(in_book, 1), _side(in_book, -1))


def _side(orders: list[Order], side: int) -> RestingSide | None:
    if not (own := [order for order in orders if order.side == side]):
        return None
    best = side * max(side * float(order.price or 0) for order in own)
    return RestingSide(best, float(sum(order.remaining for order in own)), len(own))
