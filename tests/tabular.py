"""Generated candles, and replays of them with plug-ins that are classes."""

import numpy as np
import pandas as pd

from scripted import along, write_inputs
from tickpaper import notebook

OFFLINE_FEED = {"ws_url": "ws://127.0.0.1:9", "rest_url": "http://127.0.0.1:9"}
NO_HALTS = {"max_daily_loss_pct": 100, "max_drawdown_pct": 100}


def random_candles(count, seed=0, interval="h"):
    random = np.random.default_rng(seed)
    frame = along(100 * np.exp(np.cumsum(random.normal(0, 0.002, 3 * count + 1))), 3, interval=interval)
    return frame.assign(volume=random.uniform(1e6, 1e7, count).round()).tz_localize("UTC")


def replay_frames(folder, frames, strategies, features=None, **options):
    files, instruments = write_inputs(folder, frames)
    config = {"feed": OFFLINE_FEED, "limits": NO_HALTS, "strategies": strategies, "features": features or {}}
    return notebook.replay(files, config, instruments=instruments, **options)


def by_open(signals, interval="1h"):
    return signals.set_index(signals.time - pd.Timedelta(interval))
