"""What the engine is told about a config. It goes on the tape, so it holds no address or outside path."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field, structs

from tickpaper.records import Record
from tickpaper.units import DAY

Seconds = Annotated[float, Meta(gt=0, le=1e8)]
SecondsOrZero = Annotated[float, Meta(ge=0, le=1e8)]
Milliseconds = Annotated[float, Meta(ge=0, le=60_000)]
Usdt = Annotated[float, Meta(gt=0, le=1e10)]
Percent = Annotated[float, Meta(gt=0, le=100)]
Multiple = Annotated[float, Meta(gt=0, le=1000)]
FeeBps = Annotated[float, Meta(ge=-10, le=1000)]
CostBps = Annotated[float, Meta(ge=0, le=1000)]
Days = Annotated[float, Meta(ge=1e-6, le=36_500)]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
QueueModel = Literal["estimate", "pessimistic", "optimistic"]


class Fees(Record, frozen=True):
    taker_fee_bps: CostBps | None = None
    maker_fee_bps: FeeBps | None = None


class BrokerSettings(Fees, frozen=True):
    latency_ms: Milliseconds = 250
    jitter_ms: Milliseconds = 0
    seed: Seed = 0
    queue_model: QueueModel = "estimate"
    candle_spread_bps: CostBps | None = None
    candle_slippage_bps: CostBps = 1
    symbols: dict[str, Fees] = field(default_factory=dict)


class Sizing(Record, frozen=True):
    method: Literal["notional", "equity_fraction", "volatility_target", "risk_to_stop", "kelly"] = "notional"
    equity_pct: Annotated[float, Meta(gt=0, le=100_000)] = 10
    annual_volatility_pct: Annotated[float, Meta(gt=0, le=1000)] = 10
    risk_pct: Percent = 0.5
    kelly_fraction: Annotated[float, Meta(gt=0, le=1)] = 0.25
    kelly_cap_pct: Annotated[float, Meta(gt=0, le=100_000)] = 20


class Execution(Record, frozen=True):
    style: Literal["market", "post_only"] = "market"
    reprice_every_s: Seconds = 1
    timeout_s: Seconds | None = None
    dead_band_pct: Annotated[float, Meta(ge=0, lt=100)] = 5
    min_interval_s: SecondsOrZero = 0.2


class Limits(Record, frozen=True):
    max_position_leverage: Multiple = 2
    max_position_usdt: Usdt | None = None
    max_gross_leverage: Multiple = 5
    max_depth_share_pct: Percent = 25
    max_spread_bps: Annotated[float, Meta(gt=0, le=20_000)] = 50
    max_orders_per_minute: Annotated[int, Meta(ge=1, le=100_000)] = 600  # Bybit allows 10 a second
    max_daily_loss_pct: Percent = 10
    max_drawdown_pct: Percent = 25


class Retrain(Record, frozen=True):
    """How a plug-in's model is fitted again and again. `params` are the trainer's own keys, as given."""

    trainer: str
    every_days: Days
    window_days: Days
    interval: str | None = None  # of the bars that it learns from; None for books
    max_fit_s: Seconds = 1800
    max_memory_mb: Annotated[float, Meta(ge=1, le=1e9)] = 4096
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def every_ns(self) -> int:
        return round(self.every_days * DAY)

    @property
    def window_ns(self) -> int:
        return round(self.window_days * DAY)


class PluginSettings(Record, frozen=True):
    """A strategy's or gate's class, and its own parameters with every default filled in."""

    kind: str
    params: dict[str, Any] = field(default_factory=dict)
    retrain: Retrain | None = None

    @property
    def identity(self) -> object:
        """If this changes, it is another model, and what the old one held is closed."""
        return self.kind, self.params, self.retrain is None

    @property
    def awaits_model(self) -> bool:
        return self.retrain is not None and self.params["model"] is None

    def with_model(self, model: str | None) -> Self:
        return structs.replace(self, params=self.params | {"model": model})


class FeatureSettings(PluginSettings, frozen=True):
    """A feature plug-in, and what it said of itself when the config was loaded."""

    sha256: str = ""  # of its file, class and parameters
    columns: tuple[str, ...] = ()
    interval: str | None = None  # None: it is of the book
    warm_up: int = 0
    bar_columns: tuple[str, ...] = ()


class ModelInputs(Record, frozen=True):
    """What a model is fed: these columns of a dataset, and the plug-ins that they name."""

    names: tuple[str, ...]
    interval: str | None = None  # None: a row for each book message
    window: int = 1
    features: dict[str, FeatureSettings] = field(default_factory=dict)

    @property
    def definitions(self) -> dict[str, str]:
        return {name: feature.sha256 for name, feature in self.features.items()}


class StrategySettings(PluginSettings, frozen=True):
    balance: Usdt = 10_000
    notional: Usdt = 1_000
    leverage: Annotated[float, Meta(ge=1, le=1000)] = 10
    symbols: tuple[str, ...] | None = None
    gates: tuple[str, ...] = ()
    is_portfolio: bool = False  # follows from the kind
    trained_until: Annotated[datetime, Meta(tz=True)] | None = None
    sizing: Sizing = Sizing()
    execution: Execution = Execution()
    limits: Limits = Limits()
    broker: BrokerSettings = field(default_factory=BrokerSettings)
    model_inputs: ModelInputs | None = None  # no config key: it follows from the plug-in and [features]

    @property
    def identity(self) -> object:
        return super().identity, self.model_inputs, self.is_portfolio


class Universe(Record, frozen=True):
    top: Annotated[int, Meta(ge=1, le=1000)] = 30
    days: Annotated[int, Meta(ge=1, le=365)] = 7


class Settings(Record, frozen=True):
    symbols: tuple[str, ...] | None = None  # None: whatever the input holds
    depth: int = 50
    stale_after_s: float = 10
    equity_every_s: float = 5
    bookless: bool = False  # a replay of candles, or of trades alone
    gates: dict[str, PluginSettings] = field(default_factory=dict)
    strategies: dict[str, StrategySettings] = field(default_factory=dict)
    universe: Universe | None = None  # then only the leaders among `symbols` are traded

    def plugins(self) -> dict[str, PluginSettings]:
        """Every strategy, gate and feature, by config key."""
        plugins = {f"gates.{name}": gate for name, gate in self.gates.items()}
        for name, strategy in self.strategies.items():
            features = strategy.model_inputs.features if strategy.model_inputs else {}
            plugins |= {f"features.{own}": feature for own, feature in features.items()}
            plugins[f"strategies.{name}"] = strategy
        return plugins

    def retrained(self) -> dict[str, PluginSettings]:
        """The strategies, and the gates in use, that have a `retrain` table, by config key."""
        used = sorted({gate for strategy in self.strategies.values() for gate in strategy.gates})
        plugins = {f"gates.{name}": self.gates[name] for name in used}
        plugins |= {f"strategies.{name}": strategy for name, strategy in self.strategies.items()}
        return {key: plugin for key, plugin in plugins.items() if plugin.retrain}


class Terms(Record, frozen=True):
    """All the settings that shape a strategy's results. A change to any of them starts an epoch."""

    strategy: StrategySettings
    gates: dict[str, PluginSettings]
    depth: int
    stale_after_s: float
