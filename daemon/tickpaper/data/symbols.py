"""Contract names as other programs write them."""

import re
import unicodedata

_PAIR = re.compile(r"(?<![A-Z0-9])([A-Z0-9]*[A-Z][A-Z0-9]*?)[-_/]?(USDT|USDC|USD|PERP)(?![A-Z])")
_CROSS = re.compile(r"(?<![A-Z0-9])([A-Z0-9]{2,})(BTC|ETH|EUR|JPY|GBP)(?![A-Z])")


def symbol_in(text: str) -> str | None:
    """BTCUSDT from `bybit_BTC_USDT-1h`, `btcusdt2024` or `BTC/USDT:USDT`."""
    pair = _PAIR.search(text.upper()) or _CROSS.search(text.upper())
    return pair[1] + pair[2] if pair else None


def as_symbol(label: str) -> str:
    label = unicodedata.normalize("NFKC", label)
    return symbol_in(label) or label.upper()
