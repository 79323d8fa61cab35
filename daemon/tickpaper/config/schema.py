"""The config file's tables. Those that the engine reads are in `tickpaper.settings`."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tickpaper.settings import Seconds, Settings, Universe

DEFAULT_SYMBOLS = ("BTCUSDT", "ETHUSDT")
MAX_SYMBOLS = 1000

NotifyEvent = Literal["halt", "failure", "feed", "disk", "verdict", "summary", "fill"]


class Feed(Struct, frozen=True):
    symbols: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SYMBOLS)] | None = None
    depth: Literal[1, 50, 200, 1000] = 50
    stale_after_s: Seconds = 10
    timeout_s: Annotated[float, Meta(ge=0.5, le=600)] = 10
    instruments_every_s: Annotated[float, Meta(ge=1, le=86_400)] = 600
    ws_url: str = "wss://stream.bybit.com/v5/public/linear"
    rest_url: str = "https://api.bybit.com"
    universe: Universe | None = None


class Metrics(Struct, frozen=True):
    listen: str = "127.0.0.1:9464"
    allowed_hosts: tuple[str, ...] = ()

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class Notify(Struct, frozen=True):
    urls_file: Path | None = None
    events: tuple[NotifyEvent, ...] = ("halt", "failure", "feed", "disk", "verdict", "summary")


class Log(Struct, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"


class Storage(Struct, frozen=True):
    equity_every_s: Annotated[float, Meta(ge=0.1, le=86_400)] = 5
    checkpoint_every_s: Annotated[float, Meta(ge=0.1, le=86_400)] = 60
    rotate_every_s: Annotated[float, Meta(ge=1, le=604_800)] = 3600
    retention_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None
    min_free_mb: Annotated[float, Meta(ge=0, le=1e12)] = 500


class Config(Struct, frozen=True):
    path: Path
    state_dir: Path
    feed: Feed
    metrics: Metrics
    log: Log
    storage: Storage
    settings: Settings
    notify: Notify
