"""Bybit's names for our bar intervals."""

from tickpaper.units import DAY, HOUR, MINUTE

BYBIT_INTERVALS = {
    **{f"{minutes}m": str(minutes) for minutes in (1, 3, 5, 15, 30)},
    **{f"{hours}h": str(60 * hours) for hours in (1, 2, 4, 6, 12)},
    "1d": "D",
    "1w": "W",
    "1M": "M",
}
OUR_INTERVALS = {theirs: ours for ours, theirs in BYBIT_INTERVALS.items()}

# Open interest and the long/short ratio are sampled at these periods only.
SAMPLE_PERIODS_NS = {
    "5min": 5 * MINUTE,
    "15min": 15 * MINUTE,
    "30min": 30 * MINUTE,
    "1h": HOUR,
    "4h": 4 * HOUR,
    "1d": DAY,
}
