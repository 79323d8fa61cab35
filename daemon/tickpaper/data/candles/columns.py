"""Which column of a candle file is which."""

import re
from collections.abc import Sequence

PRICES = ("open", "high", "low", "close")
TIMES = ("moment", "time", "date", "close_time", "index")  # best first
NEEDED = "a time (or date), open, high, low and close"

# For each of ours, the names it goes by, best first, without case, spaces or punctuation.
_NAMES = {
    "moment": "opentime|openns|starttime|start|unix|unixtimestamp|unixtime|timestamp|epoch|datetime|"
    "(?:open)?(?:timestamp|datetime|time)(?:utc|gmt|ms|s|us|ns)|gmttime|utctime|localtime|timeopen|"
    "timeperiodstart|opendate|ts|t",
    "date": "date|dateutc|day|dtyyyymmdd|tradedate",
    "time": "time|hour",
    "close_time": "closetime|endtime|timeclose",
    "index": "index",  # the time, if nothing else is
    "open": "open|openprice|priceopen|opening|openusdt?|o",
    "high": "high|highprice|pricehigh|max|highusdt?|h",
    "low": "low|lowprice|pricelow|min|lowusdt?|l",
    "close": "close|closeprice|priceclose|closing|closelast|closeusdt?|last|price|c",
    "volume": "volume|vol|basevolume|realvolume|v|vol(?:ume)?(?!usd|quote|ma$|sma|atil)[a-z0-9]+|volumeusdt?",
    "tick_volume": "tickvol|tickvolume",
    "taker_buy_volume": "takerbuyvolume|takerbuybase(?:asset)?(?:vol|volume)?",
    "funding_rate": "fundingrate|funding",
    "open_interest": "openinterest|oi",
    "long_short_ratio": "longshortratio",
    "long_liquidations": "longliquidations",
    "short_liquidations": "shortliquidations",
    "symbol": "symbol|ticker|pair|instrument",
}


def find_columns(header: Sequence[object]) -> dict[str, int]:
    """Our name to its position, for those that the header has."""
    names = [re.sub(r"[\W_]", "", str(name).lower()) for name in header]
    found: dict[str, int] = {}
    for ours, spellings in _NAMES.items():
        for spelling in re.split(r"\|(?![^(]*\))", spellings):
            matches = [index for index, name in enumerate(names) if re.fullmatch(spelling, name)]
            if matches:
                found[ours] = matches[0]
                break
    return found


def assumed_header(first_row: Sequence[object]) -> list[str]:
    """Names for a file that has none, in the order that Bybit, Binance, ccxt and MetaTrader share."""
    split_time = len(first_row) > 1 and ":" in str(first_row[1])
    names = [*(("date", "time") if split_time else ("timestamp",)), *PRICES, "volume"]
    if len(first_row) == 12 and not split_time:  # Binance
        names += ["close_time", "turnover", "trades", "taker_buy_volume"]
    return (names + [""] * len(first_row))[: len(first_row)]
