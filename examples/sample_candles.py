"""Writes sample.csv: two years of made-up hourly candles. TRENDYUSDT has trends, and NOISYUSDT has none."""

import numpy as np
import pandas as pd

times = pd.date_range("2023-01-01", "2025-01-01", freq="h", inclusive="left")
random = np.random.RandomState(0)  # unlike default_rng, it gives the same numbers in every numpy
direction = (-1) ** (np.arange(len(times)) // 168)  # up for a week, then down for a week
tables = []
for symbol, drift_bps_an_hour in ("TRENDYUSDT", 8), ("NOISYUSDT", 0):
    moves_bps = direction[:, None] * drift_bps_an_hour / 60 + random.normal(0, 5, (len(times), 60))
    minutes = (1000 * np.exp(np.cumsum(moves_bps / 10_000))).reshape(-1, 60).round(2)
    path = np.column_stack([np.append(1000, minutes[:-1, -1]), minutes])
    prices = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    tables.append(
        pd.DataFrame({"time": times, "symbol": symbol, **prices, "volume": 1, "funding_rate": 1e-4})
    )
pd.concat(tables).to_csv("sample.csv", index=False)
