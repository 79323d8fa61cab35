"""What is said to and by the training process, as lines of JSON."""

from msgspec import Struct

from tickpaper.settings import PluginSettings, Retrain, Settings


class Files(Struct, frozen=True, tag="files"):
    """Recordings or candles. The trainer is shown only the window."""

    paths: tuple[str, ...]
    symbol: str | None = None  # names candles that carry no name


class History(Struct, frozen=True, tag="history"):
    """Candles from the exchange. They are kept in `scratch`, so that the next fit fetches only new ones."""

    rest_url: str


class FitRequest(Struct, frozen=True):
    key: str
    settings: Settings  # with their files pinned
    state_dir: str
    source: Files | History
    scratch: str  # a folder that no other process writes to
    cutoff_ns: int

    @property
    def plugin(self) -> PluginSettings:
        return self.settings.retrained()[self.key]

    @property
    def retrain(self) -> Retrain:
        assert self.plugin.retrain
        return self.plugin.retrain


class Fitted(Struct, frozen=True, tag="fitted"):
    model: bytes
    trained_on: tuple[int, int]


class Failed(Struct, frozen=True, tag="failed"):
    reason: str
