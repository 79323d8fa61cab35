"""Arguments that several commands share."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tickpaper.errors import InputError

DEFAULT_CONFIG = Path("config.toml")

ConfigFile = Annotated[Path, Option("--config", "-c", help="The config file.")]
Recordings = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...", help="Tapes, JSON Lines, Bybit's book and trade archives, or a state folder."
    ),
]
StateDir = Annotated[Path, Argument(metavar="STATE_DIR", help="The state folder of a run or a replay.")]
InstrumentsFile = Annotated[
    Path | None,
    Option("--instruments", help="A saved `instruments-info` reply. With it, no network is used."),
]
ModelName = Annotated[str, Argument(metavar="MODEL", help="A model file, or a kind for its starter model.")]
Symbol = Annotated[str | None, Option(help="Use only this symbol; names candles that carry none.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int | None, Option(min=1, help="Local processes. By default, one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
FeaturesConfig = Annotated[
    Path | None, Option("--config", "-c", help="A config with features, and the inputs of its models.")
]


def read_moment(text: str, option: str, now: datetime) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+)([hdwy])", text):
            return now - timedelta(hours=int(age[1]) * {"h": 1, "d": 24, "w": 168, "y": 8760}[age[2]])
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{option} is {text!r}; write it as 2025-01-31, 2025-01-31T13:00 or 90d") from None
