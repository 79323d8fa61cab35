"""A made-up journal of three days: a fast strategy, a slow one, an idle one, and six hours of downtime."""

from decimal import Decimal

import numpy as np

from service.made_up import ONE, account, fill, status
from tickpaper.rows import EpochRow, EquityRow, Notice, OrderRow, SignalRow
from tickpaper.service.board import Board
from tickpaper.service.status import PositionStatus, RestingSide, RestingStatus, SymbolStatus
from tickpaper.service.verdicts import Finding, Sheet, Standing
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, HOUR, SECOND

BTC = "BTCUSDT"
START_NS = 20_000 * DAY
NOW_NS = START_NS + 3 * DAY
DOWN_NS, UP_NS = START_NS + 33 * HOUR, START_NS + 39 * HOUR
SLOW_REASON = "RSI 27 after three red bars, and funding has turned negative"
LONG_NAME = "cross_sectional_momentum_top30_weekly_rebalance_vol_target_v2"

TIMES = np.arange(START_NS + 4 * SECOND, NOW_NS, 4 * SECOND)
TIMES = TIMES[(TIMES <= DOWN_NS) | (TIMES > UP_NS)]
EQUITIES = (10_000 + np.random.default_rng(1).normal(-0.01, 0.5, len(TIMES)).cumsum()).round(2)
EQUITIES[[1234, -300]] += [-700, 400]  # each lasts one sample


def signal(time_ns, strategy, reason):
    return SignalRow(time_ns, strategy, BTC, 1, 1, reason, None, None, None, None, 1, 1, ONE, "", 1)


def order(time_ns, strategy, order_id):
    return OrderRow(time_ns, strategy, order_id, BTC, "buy", "", ONE, None, None, "", 0, "signal", 1, 1)


def sample(time_ns, strategy, equity, epoch=1):
    return EquityRow(time_ns, strategy, ONE, ONE, Decimal(str(equity)), ONE, ONE, epoch)


def write_long_run(path):
    rows = [
        EpochRow(START_NS, name, 1, "started", 10_000 * ONE, "{}") for name in ("fast", "slow", LONG_NAME)
    ]
    rows += [signal(START_NS + 1, "slow", SLOW_REASON), order(START_NS + 1, "slow", "slow-1")]
    rows += [signal(START_NS + 2, "slow", "too late to be the reason"), fill(START_NS + 3, "slow", "slow-1")]
    rows.append(sample(START_NS + 3, "slow", 10_050))
    for number, (time_ns, equity) in enumerate(zip(TIMES.tolist(), EQUITIES.tolist(), strict=True)):
        rows += [signal(time_ns, "fast", f"why {number}"), order(time_ns, "fast", str(number))]
        rows += [fill(time_ns, "fast", str(number)), sample(time_ns, "fast", equity)]
    rows.append(Notice(UP_NS, "warning", "downtime", "", "", "no data for 21600.0 s, since then"))
    rows.append(Notice(UP_NS, "info", "connected", "", "", BTC))
    with Journal(path, writable=True) as journal, journal.transaction():
        journal.append(rows)


def long_run_board():
    def holder(name, equity, **given):
        return account(name, epoch=1, balance=10_000, equity=equity, net_pnl=equity - 10_000, **given)

    position = PositionStatus("1000000BABYDOGEUSDT", -1_234_500, 0.0012345, 0.0012399, -6.67)
    resting = RestingStatus(
        BTC, 100_000.05, RestingSide(99_990.1, 0.125, 3), RestingSide(100_010.3, 0.125, 3)
    )
    accounts = [
        holder("fast", float(EQUITIES[-1]), kind="random", fills={"taker": len(TIMES)}, resting=[resting]),
        holder("slow", 10_050, kind="mine.py:Slow", fills={"taker": 1}),
        holder(LONG_NAME, 10_000, kind="momentum", positions=[position], is_portfolio=True),
    ]
    symbols = [SymbolStatus(BTC, True, 100_000.05, 3075.409, 0.02, 0, 0, {})]
    board = Board(status(NOW_NS, started_ns=UP_NS, accounts=accounts, symbols=symbols))
    loses = Finding(
        "no_edge", "It loses more than bad luck explains.", "", [], -600, -900, -300, 9000, START_NS
    )
    earns = Finding("edge", "It earns more than luck explains.", "", [], 50, 1, 99, 20, START_NS)
    standings = {
        "fast": Standing(loses, UP_NS, "no_edge"),
        "slow": Standing(earns, NOW_NS - HOUR, "too_little_data"),
    }
    board.verdicts = Sheet(NOW_NS, 3, standings)
    return board
