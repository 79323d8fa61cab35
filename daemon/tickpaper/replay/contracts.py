"""The contracts that a replay trades, and whether its candles can be theirs."""

from decimal import Decimal
from pathlib import Path

import numpy as np
from msgspec import structs

from tickpaper.bybit.instruments import STANDARD_FEES, Catalogue, read_catalogue
from tickpaper.data.candles import Candles
from tickpaper.data.candles.breaks import last_traded
from tickpaper.data.candles.ticks import first_tick
from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError, Warn
from tickpaper.instruments import Instrument, coin_and_multiple
from tickpaper.settings import Settings
from tickpaper.units import MILLISECOND, plain

# A price is 2,000 to a million ticks when Bybit sets the tick, and it allows up to 20 million.
LEAST_TICKS, LEAST_TICKS_OF_A_MULTIPLE, MOST_TICKS = 10, 150, 2e7
MOST_RATES_PAST_CAP = 0.1  # as a share. Caps are raised at times
ASSUMED_LEVERAGE = Decimal(50)
NAMES_SHOWN = 5


def find_contracts(
    inputs: Inputs, settings: Settings, rest_url: str, file: Path | None, warn: Warn
) -> tuple[Catalogue, list[Instrument]]:
    """What the tape itself carries comes later, as an event, and so takes precedence."""
    catalogue = read_catalogue(file) if file else _ask_bybit(inputs, settings, rest_url, warn)
    for symbol in sorted(
        inputs.book_symbols.intersection(settings.symbols or ()) - inputs.carried_instruments
    ):
        catalogue.require(symbol)
    # A contract that has closed since was trading when it was recorded.
    contracts = {
        symbol: structs.replace(found, trading=True, paused=False, may_be_gone=not found.trading)
        for symbol, found in catalogue.instruments.items()
    }
    unlisted = []
    for candles in inputs.candles:
        if settings.symbols is not None and candles.symbol not in settings.symbols:
            continue
        if contract := contracts.get(candles.symbol):
            _check_prices(candles, contract, warn)
            _check_funding(candles, contract)
            contracts[candles.symbol] = _delisted_after_last_close(candles, contract)
        else:
            unlisted.append(_worked_out(candles))
            if catalogue.instruments and len(unlisted) <= NAMES_SHOWN:
                warn(catalogue.why_missing(candles.symbol))
    if unlisted and settings.strategies:
        warn(_describe(unlisted))
    return catalogue, [*contracts.values(), *unlisted]


def _ask_bybit(inputs: Inputs, settings: Settings, rest_url: str, warn: Warn) -> Catalogue:
    if inputs.carried_instruments or not inputs.symbols or not settings.strategies:
        return Catalogue([], "the tape")
    from tickpaper.bybit.rest import BybitRest, RestError  # pybit is slow to import

    try:
        return BybitRest(rest_url).catalogue(inputs.symbols)
    except RestError as error:
        if not inputs.candles:
            mend = "pass --instruments with a saved `instruments-info` reply"
            raise InputError(f"the input has no instruments, and Bybit gave none ({error}); {mend}") from None
        warn("there is no --instruments, and Bybit gave no contracts")
        return Catalogue([], "Bybit")


def _delisted_after_last_close(candles: Candles, contract: Instrument) -> Instrument:
    """A delisting in or just after the last candle waits for its close, which holds the last fall."""
    last = last_traded(candles.bars)
    open_ms, close_ms = (
        int(times[last]) // MILLISECOND for times in (candles.bars["open_ns"], candles.close_ns)
    )
    if open_ms < contract.delisting_ms <= 2 * close_ms - open_ms:
        return structs.replace(contract, delisting_ms=close_ms + 1)
    return contract


def _worked_out(candles: Candles) -> Instrument:
    """From the first candles only, so that a longer file changes no earlier result."""
    lot = Decimal(1).scaleb(-int(np.floor(np.log10(candles.bars["open"][0]))) - 2)  # worth 1 to 10 cents
    no_limit = lot.scaleb(15)
    return Instrument(
        candles.symbol,
        tick_size=first_tick(candles.bars),
        lot_size=lot,
        min_qty=lot,
        min_notional=Decimal(5),
        max_limit_qty=no_limit,
        max_market_qty=no_limit,
        max_leverage=ASSUMED_LEVERAGE,
        band_ratio=Decimal("0.05"),
        band_cap_ratio=Decimal("0.1"),
        maker_fee_rate=STANDARD_FEES[0],
        taker_fee_rate=STANDARD_FEES[1],
        may_be_gone=True,
    )


def _describe(contracts: list[Instrument]) -> str:
    shown = [
        f"{each.symbol} (tick {plain(each.tick_size)}, lot {plain(each.lot_size)})" for each in contracts
    ]
    more = f" and {len(shown) - NAMES_SHOWN} more" * (len(shown) > NAMES_SHOWN)
    return (
        f"terms are worked out from the file for {', '.join(shown[:NAMES_SHOWN])}{more}, with standard fees, "
        f"leverage up to {ASSUMED_LEVERAGE} and no size limit. Candles that end early count as a delisting"
    )


def _check_prices(candles: Candles, contract: Instrument, warn: Warn) -> None:
    price, (coin, multiple) = float(np.median(candles.bars["close"])), coin_and_multiple(contract.symbol)
    ticks = price / float(contract.tick_size)
    found = f"{contract.symbol}'s candles are near {price:.3g}, and its tick is {plain(contract.tick_size)}"
    if multiple > 1 and ticks < LEAST_TICKS_OF_A_MULTIPLE:
        raise InputError(
            f"{found}. Its price is that of {multiple} {coin}, and these seem to be of one: "
            f"multiply the prices by {multiple} and divide the volumes by it, or use --symbol {coin}USDT"
        )
    if not LEAST_TICKS <= ticks <= MOST_TICKS:
        warn(f"{found}; check that they are of this coin, and in USDT")


def _check_funding(candles: Candles, contract: Instrument) -> None:
    sizes, cap = abs(candles.funding["rate"]), contract.funding_cap
    if not cap or not len(sizes):
        return
    if (share := (sizes > float(cap)).mean()) > MOST_RATES_PAST_CAP:
        raise InputError(
            f"{share:.0%} of {contract.symbol}'s funding rates are past its cap of {plain(cap)}. "
            "They are read as fractions; if they are percentages, title the column `funding_rate (%)`"
        )
