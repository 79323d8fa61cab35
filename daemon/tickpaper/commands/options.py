"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
FeaturesConfig = Annotated[
    Path | None, Option("--config", "-c", help="A config with features, and the inputs of its models.")
]
