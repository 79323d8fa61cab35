"""Loads a config and refuses it whole if any part is wrong."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from msgspec import structs

from tickpaper.config.features import check_feature_name, completed
from tickpaper.config.file import blamed_on, read_toml, state_dir_of
from tickpaper.config.retrain import with_retrain
from tickpaper.config.schema import Config, Feed, Log, Metrics, Notify, NotifyEvent, Storage
from tickpaper.errors import InputError
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.checks import check_class, check_declarations
from tickpaper.plugins.faults import FAULTS, describe
from tickpaper.plugins.features import Features, SymbolOnly
from tickpaper.plugins.guarded_load import guarded_load
from tickpaper.plugins.inputs import sources_of
from tickpaper.plugins.loading import Kind, find_class, params_as_builtins, split_file_kind
from tickpaper.plugins.portfolio import Portfolio
from tickpaper.settings import (
    BrokerSettings,
    FeatureSettings,
    Limits,
    PluginSettings,
    Settings,
    StrategySettings,
)
from tickpaper.validation import Table, as_table, keys_of, read_table, read_value, refuse_unknown, suggest

TOP_LEVEL = (
    "state_dir",
    "feed",
    "metrics",
    "notify",
    "log",
    "storage",
    "broker",
    "limits",
    "features",
    "gates",
    "strategies",
)
DERIVED_KEYS = ("params", "model_inputs", "is_portfolio")
MAX_NAME_LENGTH = 64
MAX_PLUGINS = 1000
NO_LOSS_HALTS = {"max_daily_loss_pct": 100, "max_drawdown_pct": 100}

# Plug-ins are started once on this, so that a bad model is found at load and not at the first frame.
TRIAL_INSTRUMENT = Instrument(
    "BTCUSDT",
    *map(Decimal, ["0.1", "0.001", "0.001", "5", "1000", "100", "100", "0.01", "0.02", "0.0002", "0.00055"]),  # type: ignore[arg-type]
)

Configured = TypeVar("Configured", bound=PluginSettings)


def load_config(path: Path, only: Collection[str] = (), without: str | None = None) -> Config:
    """`only` names the strategies to keep, if not all, and `without` one to leave out."""
    document = read_toml(path)
    if without:
        with blamed_on(path):
            _named_tables(document, "strategies").pop(without, None)
    if only:
        with blamed_on(path):
            tables = _named_tables(document, "strategies")
            for name in set(only) - tables.keys():
                raise InputError(f"there is no [strategies.{name}]; {suggest(name, tables)}")
        document["strategies"] = {name: table for name, table in tables.items() if name in only}
    return build_config(document, path)


def build_config(document: Table, path: Path) -> Config:
    """`path` names the file in errors, and relative paths start from its folder."""
    folder = path.absolute().parent
    with blamed_on(path):
        refuse_unknown(document, TOP_LEVEL, "")
        feed = read_table(document.get("feed", {}), Feed, "feed", folder)
        metrics = read_table(document.get("metrics", {}), Metrics, "metrics", folder)
        log = read_table(document.get("log", {}), Log, "log", folder)
        storage = read_table(document.get("storage", {}), Storage, "storage", folder)
        broker = read_table(document.get("broker", {}), BrokerSettings, "broker", folder)
        _check_addresses(feed, metrics)
        check_symbols(feed.symbols or (), "feed.symbols")
        _check_followed(broker.symbols, feed, "broker.symbols")

        features = _read_features(document, folder)
        gates = {
            name: guarded_load(
                f"gates.{name}", _read_plugin, table, Gate, PluginSettings, f"gates.{name}", folder
            )
            for name, table in _named_tables(document, "gates").items()
        }
        read_table(document.get("limits", {}), Limits, "limits", folder)
        strategies = {}
        for name, table in _named_tables(document, "strategies").items():
            key = f"strategies.{name}"
            strategy = guarded_load(key, _read_strategy, table, document, key, folder, features)
            _check_references(strategy, feed, gates, key)
            strategies[name] = strategy

        settings = Settings(
            feed.symbols,
            feed.depth,
            feed.stale_after_s,
            storage.equity_every_s,
            False,
            gates,
            strategies,
            feed.universe,
        )
        notify = _read_notify(document, folder)
        return Config(path, state_dir_of(document, path), feed, metrics, log, storage, settings, notify)


def load_features(path: Path) -> dict[str, FeatureSettings]:
    """Only these tables, since a dataset comes before the models that the rest may name."""
    document = read_toml(path)
    with blamed_on(path):
        refuse_unknown(document, TOP_LEVEL, "")
        return _read_features(document, path.absolute().parent)


def load_feed(path: Path) -> Feed:
    document = read_toml(path)
    with blamed_on(path):
        return read_table(document.get("feed", {}), Feed, "feed", path.absolute().parent)


def load_notify(path: Path) -> Notify:
    document = read_toml(path)
    with blamed_on(path):
        refuse_unknown(document, TOP_LEVEL, "")
        return _read_notify(document, path.absolute().parent)


def _read_notify(document: Table, folder: Path) -> Notify:
    table = as_table(document.get("notify", {}), "notify")
    if "://" in repr(table):  # any other error would quote it
        raise InputError(
            "notify holds a URL; since URLs are secret, put it in a file, and name that in urls_file"
        )
    events = table.get("events")
    for event in events if isinstance(events, list) else ():
        read_value(event, NotifyEvent, "notify.events", folder)
    notify = read_table(table, Notify, "notify", folder)
    if table and notify.urls_file is None:
        raise InputError("notify.urls_file is missing")
    return notify


def _read_features(document: Table, folder: Path) -> dict[str, FeatureSettings]:
    features = {}
    for name, table in _named_tables(document, "features").items():
        check_feature_name(name)
        key = f"features.{name}"
        features[name] = guarded_load(key, _read_plugin, table, Features, FeatureSettings, key, folder)
    return features


def check_symbols(symbols: Iterable[str], key: str) -> None:
    for symbol, times in Counter(list(symbols)).items():  # a dict's values are no counts
        if not re.fullmatch(r"[A-Z0-9]{1,26}USDT", symbol):
            tidied = re.sub(r"[^A-Z0-9]", "", symbol.upper().partition(":")[0])
            mend = f"did you mean {tidied}?" if re.fullmatch(r".+USDT", tidied) else "such as BTCUSDT"
            raise InputError(f"{key}: {symbol!r} is not a USDT perpetual, the only kind traded; {mend}")
        if times > 1:
            raise InputError(f"{key} lists {symbol} more than once")


def _check_followed(symbols: Iterable[str], feed: Feed, key: str) -> None:
    check_symbols(symbols, key)
    for symbol in symbols:
        if feed.symbols and symbol not in feed.symbols:
            raise InputError(f"{key}: {symbol} is not in feed.symbols; {suggest(symbol, feed.symbols)}")


def _check_addresses(feed: Feed, metrics: Metrics) -> None:
    for key, url, scheme in (("ws_url", feed.ws_url, "ws"), ("rest_url", feed.rest_url, "http")):
        try:
            parts = urlsplit(url)
            valid = parts.scheme in (scheme, f"{scheme}s") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"feed.{key} must be an address that starts with {scheme}:// or {scheme}s://")
    if urlsplit(feed.ws_url).path.rstrip("/").endswith(("/spot", "/inverse", "/option")):
        raise InputError("feed.ws_url must be the `linear` stream, since only USDT perpetuals are traded")
    listen = re.fullmatch(r".+:(\d{1,5})", metrics.listen)
    if not listen or int(listen[1]) > 65_535:
        raise InputError(
            f'metrics.listen cannot be {metrics.listen!r}; write "host:port", as "127.0.0.1:9464"'
        )
    for name in metrics.allowed_hosts:
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            mend = 'write a name with no scheme, port or wildcard, as "paper.example.org"'
            raise InputError(f"metrics.allowed_hosts cannot hold {name!r:.80}; {mend}")


def _check_references(strategy: StrategySettings, feed: Feed, gates: dict[str, Any], key: str) -> None:
    if strategy.symbols == ():
        raise InputError(f"{key}.symbols is empty; leave it out to trade every symbol")
    _check_followed(strategy.symbols or (), feed, f"{key}.symbols")
    _check_followed(strategy.broker.symbols, feed, f"{key}.broker.symbols")
    if strategy.model_inputs:
        others = {source.symbol for source in sources_of(strategy.model_inputs) if source.symbol}
        _check_followed(sorted(others), feed, f"{key}.inputs")
    for gate in strategy.gates:
        if gate not in gates:
            raise InputError(f"{key}.gates: there is no [gates.{gate}]; {suggest(gate, gates)}")
        if strategy.gates.count(gate) > 1:
            raise InputError(f"{key}.gates lists {gate} more than once")
    if strategy.execution.timeout_s is not None and strategy.execution.style == "market":
        raise InputError(f'{key}.execution.timeout_s needs style = "post_only"')


def _named_tables(document: Table, key: str) -> dict[str, Table]:
    tables = as_table(document.get(key, {}), key)
    if len(tables) > MAX_PLUGINS:
        raise InputError(f"{key} has {len(tables)} tables, and the limit is {MAX_PLUGINS}")
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"{key}.{name} must be a table; give each one a name, as in [{key}.mine]")
        if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
            raise InputError(f"{key}: a name has 1 to {MAX_NAME_LENGTH} printable characters, not {name!r}")
    return tables


def _read_strategy(
    table: Table, document: Table, key: str, folder: Path, features: Mapping[str, FeatureSettings]
) -> StrategySettings:
    shared = {part: document.get(part, {}) for part in ("limits", "broker")}
    kind = _class_of(table, Strategy, key, folder)
    if kind.is_control:
        shared["limits"] = shared["limits"] | NO_LOSS_HALTS
    table = table | {
        part: keys | as_table(table.get(part, {}), f"{key}.{part}") for part, keys in shared.items()
    }
    if "trained_until" in table:
        table["trained_until"] = _as_moment(table["trained_until"], f"{key}.trained_until")
    settings = _read_plugin(table, Strategy, StrategySettings, key, folder, features)
    return structs.replace(settings, is_portfolio=issubclass(kind, Portfolio))


def _as_moment(raw: object, key: str) -> datetime:
    """A date is its first moment, and a time without a zone is UTC."""
    try:
        moment = datetime.fromisoformat(str(raw) if isinstance(raw, str | date) else "")
    except ValueError:
        raise InputError(f"{key} cannot be {raw!r:.80}; write a date, as 2025-01-31") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _class_of(table: Table, base: type[Kind], key: str, folder: Path) -> type[Kind]:
    if "kind" not in table:
        misspelt = [name for name in table if suggest(name, ["kind"]).startswith("did")]
        refuse_unknown(misspelt, ["kind"], key)
        raise InputError(f"{key}.kind is missing")
    kind = read_value(table["kind"], str, f"{key}.kind", folder)
    with blamed_on(f"{key}.kind"):
        found = find_class(kind, base, folder)
        check_class(found)
    return found


def _read_plugin(
    table: Table,
    base: type[Plugin],
    settings_type: type[Configured],
    key: str,
    folder: Path,
    features: Mapping[str, FeatureSettings] | None = None,
) -> Configured:
    """The keys that every strategy has share a table with those of its own kind."""
    plugin, kind = _class_of(table, base, key, folder), table["kind"]
    common_keys = [name for name in keys_of(settings_type) if name not in DERIVED_KEYS]
    if base is Features:
        common_keys = ["kind"]
    own_keys = keys_of(plugin.Params)
    if clash := set(common_keys) & set(own_keys):
        raise InputError(f"{key}: {kind} cannot have a parameter named {min(clash)}, which tickpaper uses")
    refuse_unknown(table, common_keys + own_keys, key)
    given = {name: table[name] for name in common_keys if name in table and name != "retrain"}
    common = read_table(given, settings_type, key, folder)
    params = read_table({name: table[name] for name in own_keys if name in table}, plugin.Params, key, folder)
    if in_file := split_file_kind(kind):
        kind = f"{folder / Path(in_file[0]).expanduser()}:{in_file[1]}"
    settings = structs.replace(common, kind=kind, params=params_as_builtins(params, str))
    with blamed_on(key):
        sample = _try_out(plugin, params)
        settings = completed(settings, sample, features or {}, "retrain" in table)
    return with_retrain(settings, table, sample, key, folder) if "retrain" in table else settings


def _try_out(plugin: type[Plugin], params: object) -> Plugin:
    instrument: Any = (
        SymbolOnly(TRIAL_INSTRUMENT.symbol) if issubclass(plugin, Features) else TRIAL_INSTRUMENT
    )
    try:
        instance = plugin(params, instrument)
    except InputError:
        raise
    except FAULTS as error:
        raise InputError(f"it fails to start: {describe(error)}") from None
    check_declarations(instance)
    return instance
