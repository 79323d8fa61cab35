"""How much disk a run will take. The figures are those of benchmarks/disk_use.py."""

import numpy as np

# For one symbol and one day: the least and the most that were measured.
TAPE_MB = np.array([110, 280])  # with the checkpoint of each file
JOURNAL_MB = np.array([20, 60])
MEASURED_DEPTH = 50
LASTING_BYTES_A_FILL = 450


def _between(megabytes: np.ndarray) -> str:
    unit, scale = ("GB", 1000) if megabytes[1] >= 1000 else ("MB", 1)
    low, high = (np.format_float_positional(one / scale, 2, fractional=False, trim="-") for one in megabytes)
    return f"{low} to {high} {unit}"


def disk_forecast(symbols: int, depth: int, trades: bool, retention_days: float | None) -> str:
    daily = symbols * (TAPE_MB + JOURNAL_MB * trades)
    like = "liquid symbols and fast strategies" if trades else "liquid symbols"
    deeper = f", and more at depth {depth}" if depth > MEASURED_DEPTH else ""
    rate = f"Disk: about {_between(daily)} a day, as measured on {like}{deeper}."
    if retention_days is None:
        return f"{rate} Nothing is deleted unless storage.retention_days is set."
    lasting = f", plus about {LASTING_BYTES_A_FILL} bytes for each older fill" if trades else ""
    kept = _between(daily * retention_days)
    return f"{rate} With retention_days = {retention_days:g} it keeps {kept}{lasting}."
