"""Reaching REST, the clock, and each reply that tickpaper reads."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from tickpaper.bybit.history import SAMPLE_PATIENCE_NS, closed_bars
from tickpaper.bybit.instruments import CONTRACT_TYPES, FEES_BY_TYPE, STATUSES, Catalogue
from tickpaper.bybit.rest import BybitRest, RestError
from tickpaper.doctor.check import REPORT_IT, Check, judge
from tickpaper.instruments import Instrument
from tickpaper.units import DAY, HOUR, MILLISECOND, MINUTE, iso_time

CLOCK_SAMPLES = 5
MOST_OFFSET_MS = 250
SAMPLE_MS = 5 * MINUTE // MILLISECOND
HIGHEST_FUNDING_CAP = 0.05  # for a contract that states none
TRY_AGAIN = f"Run it again. If this stays, {REPORT_IT}"

Result = TypeVar("Result")
Probe = Callable[[str, int, BybitRest], str | None]  # of a symbol at a time: what is wrong, if anything


class Timing(NamedTuple):
    round_trip_ms: float
    offset_ms: float  # how far this machine's clock is ahead of Bybit's


class Caller:
    """Makes REST calls, and none once Bybit has said to stay away."""

    def __init__(self, url: str) -> None:
        self._rest = BybitRest(url)
        self.refusal: RestError | None = None

    def __call__(self, request: Callable[[BybitRest], Result]) -> Result:
        if self.refusal:
            raise RestError(f"not asked, after {self.refusal}")
        try:
            return request(self._rest)
        except RestError as error:
            self.refusal = error if error.wait_s else None
            raise


def reach(call: Caller) -> tuple[Check, Timing | None]:
    timings: list[Timing] = []
    problems: list[str] = []
    while len(timings) < CLOCK_SAMPLES and len(problems) < 2 and not call.refusal:
        sent_ms = time.time_ns() / MILLISECOND
        try:
            theirs_ms = call(BybitRest.server_time_ms)
        except RestError as error:
            problems.append(str(error))
        else:
            received_ms = time.time_ns() / MILLISECOND
            timings.append(Timing(received_ms - sent_ms, (sent_ms + received_ms) / 2 - theirs_ms))
    best = min(timings, default=None)
    remedy = (
        "Check feed.rest_url, the network and any proxy. Bybit refuses the United States and mainland China, "
        "and wants ten minutes of silence after a ban"
    )
    fine = f"a round trip takes {best.round_trip_ms:.0f} ms" if best else ""
    return judge("rest", problems, remedy, fine), best


def check_clock(timing: Timing) -> Check:
    offset_ms, doubt_ms = timing.offset_ms, timing.round_trip_ms / 2
    side = "ahead of" if offset_ms > 0 else "behind"
    found = f"this machine is {abs(offset_ms):,.0f} ms {side} Bybit, give or take {doubt_ms:.0f}"
    is_off = abs(offset_ms) - doubt_ms > MOST_OFFSET_MS
    return judge("clock", [found] * is_off, "Turn on NTP, as with `timedatectl set-ntp true`", found)


def check_catalogue(catalogue: Catalogue) -> Check:
    def problems() -> Iterator[str]:
        known = {"contractType": CONTRACT_TYPES, "status": STATUSES, "symbolType": tuple(FEES_BY_TYPE)}
        for field, values in known.items():
            strange = {
                repr(row.get(field, "")): row["symbol"]
                for row in catalogue.rows
                if row.get(field, "") not in values
            }
            yield from (f"{symbol} has the unknown {field} {value}" for value, symbol in strange.items())
        yield from map(catalogue.why_missing, catalogue.unreadable)

    effect = "An unknown contractType is not traded, an unknown status is a pause, and an unknown symbolType"
    remedy = f"{effect} pays the ordinary fees unless [broker.symbols] sets them. {REPORT_IT}"
    return judge(
        "instruments", problems(), remedy, f"{len(catalogue.instruments)} USDT perpetuals, all of known kinds"
    )


def check_symbols(symbols: Sequence[str], before: Catalogue, after: Catalogue) -> Check:
    def problems() -> Iterator[str]:
        for symbol in symbols:
            was, now = before.instruments.get(symbol), after.instruments.get(symbol)
            if now is None:
                yield after.why_missing(symbol)
            elif not now.trading:
                yield f"{symbol} has been delisted"
            elif now.paused:
                yield f"trading in {symbol} is paused"
            elif now.delisting_ms:
                yield f"{symbol} will be delisted at {iso_time(now.delisting_ms * MILLISECOND)}"
            elif was and (was.tick_size, was.lot_size) != (now.tick_size, now.lot_size):
                yield f"{symbol} has just changed to tick size {now.tick_size} and lot {now.lot_size}"

    remedy = "Take it out of feed.symbols, or run this again once it trades as usual"
    return judge("symbols", problems(), remedy, f"all {len(symbols)} are trading")


def check_replies(
    call: Caller, symbols: Sequence[str], contracts: Mapping[str, Instrument], now_ms: int
) -> Iterator[Check]:
    def problems(probe: Probe) -> Iterator[str]:
        for symbol in symbols:
            try:
                problem = call(partial(probe, symbol, now_ms))
            except RestError as error:
                problem = str(error)
            if problem:
                yield f"{symbol}: {problem}"

    probes: dict[str, Probe] = {
        "risk_tiers": _risk_tiers,
        "candles": _candles,
        "funding": partial(_funding, contracts),
        "open_interest": partial(_samples, BybitRest.open_interest),
        "long_short_ratio": partial(_samples, BybitRest.long_short_ratios),
    }
    for name, probe in probes.items():
        yield judge(name, problems(probe), TRY_AGAIN, "read as expected")


def _risk_tiers(symbol: str, now_ms: int, rest: BybitRest) -> str | None:
    if not (tiers := rest.risk_tiers([symbol]).get(symbol)):
        return "there are no risk tiers"
    if not 0.01 < tiers[0].maintenance_rate * tiers[0].max_leverage < 1:
        return f"a maintenance margin of {tiers[0].maintenance_rate} does not fit its leverage"
    return None


def _candles(symbol: str, now_ms: int, rest: BybitRest) -> str | None:
    bars = closed_bars(rest, symbol, "1m", now_ms * MILLISECOND - 11 * MINUTE, now_ms * MILLISECOND)
    if len(bars) < 9:
        return f"only {len(bars)} of the last ten minutes have a candle"
    if any(((bars[name] < bars["low"]) | (bars[name] > bars["high"])).any() for name in ("open", "close")):
        return "a candle opens or closes outside its range"
    if (bars["open"][1:] != bars["close"][:-1]).any():
        return "a candle does not open at the close before it"
    return None


def unlikely_rate(rate: float, contract: Instrument | None) -> str | None:
    """Caps change, so twice today's passes. A rate sent as a percentage is a hundred times too large."""
    cap = float((contract and contract.funding_cap) or HIGHEST_FUNDING_CAP)
    return f"a funding rate of {rate:.2%} is far past its cap of {cap:.2%}" if abs(rate) > 2 * cap else None


def _funding(contracts: Mapping[str, Instrument], symbol: str, now_ms: int, rest: BybitRest) -> str | None:
    if not (rates := rest.funding_rates(symbol, now_ms - DAY // MILLISECOND, now_ms)):
        return "no funding was settled in the last day"
    if problem := unlikely_rate(float(max(rates.values(), key=abs)), contracts.get(symbol)):
        return problem
    settled = rest.settlements(symbol, max(rates) - 1, max(rates))
    return None if all(each.mark > 0 for each in settled) else "a settlement has no mark price"


def _samples(fetch: Callable[..., dict[int, float]], symbol: str, now_ms: int, rest: BybitRest) -> str | None:
    samples = fetch(rest, symbol, "5min", now_ms - HOUR // MILLISECOND, now_ms)
    if not samples:
        return "there is no sample in the last hour"
    if any(time_ms % SAMPLE_MS for time_ms in samples):
        return "a sample is not stamped on a multiple of five minutes"
    late_ms = now_ms - max(samples) - SAMPLE_MS
    if late_ms * MILLISECOND > SAMPLE_PATIENCE_NS:
        return f"the latest sample is {late_ms // 1000} s overdue"
    return None
