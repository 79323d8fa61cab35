"""A variant is one strategy of the config, with some keys changed."""

from collections.abc import Sequence
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, structs

from tickpaper.config.file import blamed_on, model_files, read_toml
from tickpaper.config.load import MAX_NAME_LENGTH, TOP_LEVEL, build_config
from tickpaper.config.schema import Config
from tickpaper.errors import InputError
from tickpaper.plugins.api import Gate
from tickpaper.plugins.loading import installed, split_file_kind
from tickpaper.settings import PluginSettings, Settings, StrategySettings
from tickpaper.sweep.search import Combination, Key, check_count
from tickpaper.validation import Table, as_table, read_table, suggest

if TYPE_CHECKING:
    from tickpaper.training.refit import FitPlan

DIGEST_LENGTH = 10
ONCE_ON_ALL_THE_PAST = {"every_days": 36_500, "window_days": 36_500}
INHERITED = ("broker", "limits")  # set in the strategy's own table, since that would override the shared one


def digest(*parts: object) -> str:
    return sha256(msgspec.json.encode(parts, order="sorted", enc_hook=str)).hexdigest()[:DIGEST_LENGTH]


class Variant(Struct):
    """`name` follows from the settings and the content of their files, so a result is found again by it."""

    name: str
    strategy: str
    values: dict[str, Any]
    config: Config
    training: "FitPlan | None" = None  # with --train
    model_name: str = ""  # variants that agree on it share their models

    @property
    def settings(self) -> StrategySettings:
        return self.config.settings.strategies[self.strategy]

    @property
    def feed(self) -> Settings:
        """What variants must agree on to share an engine."""
        return structs.replace(self.config.settings, strategies={}, gates={})


class Failure(Struct):
    strategy: str
    values: dict[str, Any]
    error: str


def make_variants(
    path: Path, chosen: Sequence[str], combinations: list[Combination], train: str | None
) -> tuple[list[Variant], list[Failure]]:
    """Those that can run, each once, and those whose config is refused."""
    document = read_toml(path)
    strategies = _choose_strategies(document, path, chosen, list(combinations[0]))
    check_count(len(strategies) * len(combinations))
    if not train and any(key[0] == "train" for key in combinations[0]):
        raise InputError("--vary train.KEY needs --train KIND")
    variants: dict[str, Variant] = {}
    failures = []
    for strategy in strategies:
        for combination in combinations:
            changes = {k: v for k, v in combination.items() if k[0] != "strategies" or k[1] == strategy}
            values = {".".join(key).removeprefix(f"strategies.{strategy}."): v for key, v in changes.items()}
            try:
                variant = _variant(deepcopy(document), path, strategy, changes, values, train)
                variants.setdefault(variant.name, variant)
            except InputError as error:
                failures.append(Failure(strategy, values, str(error)))
    if not variants:
        raise InputError(failures[0].error)
    return list(variants.values()), failures


def in_one_engine(variants: Sequence[Variant], kind: str | None, models: dict[str, Path]) -> Config:
    """`models` has, for each variant, the model of that `kind` that was trained for this span."""
    strategies, gates = {}, {}
    for variant in variants:
        strategy, names = variant.settings, []
        for name in strategy.gates:
            gate = variant.config.settings.gates[name]
            if gate.kind == kind:
                gate = gate.with_model(str(models[variant.name]))
            names.append(f"{name}-{digest(gate)}")
            gates[names[-1]] = gate
        if kind and kind not in installed(Gate):
            strategy = structs.replace(strategy.with_model(str(models[variant.name])), retrain=None)
        strategies[variant.name] = structs.replace(strategy, gates=tuple(names))
    settings = structs.replace(variants[0].feed, strategies=strategies, gates=gates)
    return structs.replace(variants[0].config, settings=settings)


def _choose_strategies(document: Table, path: Path, chosen: Sequence[str], keys: list[Key]) -> list[str]:
    """Those asked for, else those that the keys name, else all."""
    with blamed_on(path):
        known = {part: as_table(document.get(part, {}), part) for part in ("strategies", "gates")}
        if not known["strategies"]:
            raise InputError("there is no strategy to sweep; add a [strategies.NAME] table")
        for key in [*keys, *(("strategies", name, "") for name in chosen)]:
            if key[0] in known and key != ("gates",):
                if len(key) < 3:
                    raise InputError(f"--vary {'.'.join(key)} names no key; write {key[0]}.NAME.KEY")
                if key[1] not in known[key[0]]:
                    raise InputError(f"there is no [{key[0]}.{key[1]}]; {suggest(key[1], known[key[0]])}")
    named = [key[1] for key in keys if key[0] == "strategies"]
    return list(dict.fromkeys([*chosen, *named] or known["strategies"]))


def _variant(
    document: Table,
    path: Path,
    strategy: str,
    changes: Combination,
    values: dict[str, Any],
    train: str | None,
) -> Variant:
    own_table = as_table(document["strategies"][strategy], f"strategies.{strategy}")
    # So that varying one symbol's fees keeps the others'.
    shared, own_broker = (as_table(table.get("broker", {}), "broker") for table in (document, own_table))
    own_table["broker"] = shared | own_broker
    for key, value in changes.items():
        own = key[0] in INHERITED or key[0] not in (*TOP_LEVEL, "train") or key == ("gates",)
        *tables, last = ("strategies", strategy, *key) if own else key
        table = document
        for depth, name in enumerate(tables, 1):
            table = as_table(table.setdefault(name, {}), ".".join(tables[:depth]))
        table[last] = deepcopy(value)
    keys = as_table(document.pop("train", {}), "train") if train else {}
    if train and "retrain" in own_table:
        raise InputError(f"strategies.{strategy} retrains itself, so sweep it without --train")
    if train and _learns_from_a_table(train):
        own_table.pop("model", None)
        own_table["retrain"] = keys | ONCE_ON_ALL_THE_PAST | {"trainer": _absolute(train)}
    listed = own_table.get("gates")
    gates = {n: g for n, g in document.get("gates", {}).items() if isinstance(listed, list) and n in listed}
    config = build_config(document | {"strategies": {strategy: own_table}, "gates": gates}, path)
    plugins = [config.settings.strategies[strategy], *config.settings.gates.values()]
    training = _training(train, keys, strategy, config.settings) if train else None
    model_name = digest(training, _digests([training.trainer.rpartition(":")[0]])) if training else ""
    stem = "".join(char if char.isalnum() or char in "_-" else "_" for char in strategy)
    identity = digest(strategy, config.settings, keys, [_file_digests(plugin) for plugin in plugins])
    name = f"{stem[: MAX_NAME_LENGTH // 2]}-{identity}"
    return Variant(name, strategy, values, config, training, model_name)


def _learns_from_a_table(kind: str) -> bool:
    from tickpaper.training import TableTrainer, workflow

    return isinstance(workflow.find_trainer(kind), TableTrainer)


def _absolute(kind: str) -> str:
    """A file on the command line is relative to the working folder, and not to the config."""
    in_file = split_file_kind(kind)
    return f"{Path(in_file[0]).expanduser().absolute()}:{in_file[1]}" if in_file else kind


def _file_digests(plugin: PluginSettings) -> list[str]:
    """Of its source, its trainer, its model and the weights beside that, whose paths are absolute by now."""
    texts = [plugin.kind.rpartition(":")[0], *(v for v in plugin.params.values() if isinstance(v, str))]
    texts += [plugin.retrain.trainer.rpartition(":")[0]] if plugin.retrain else []
    return _digests(texts)


def _digests(texts: list[str]) -> list[str]:
    files = [Path(text) for text in texts if text.startswith("/") and Path(text).is_file()]
    return [sha256(part.read_bytes()).hexdigest() for file in files for part in model_files(file)]


def _training(kind: str, keys: Table, name: str, settings: Settings) -> "FitPlan":
    """A kind with inputs of its own learns from the whole input, as with `train`, whatever the config."""
    from tickpaper.training.refit import FitPlan, plan_of
    from tickpaper.training.workflow import find_trainer

    strategy = settings.strategies[name]
    if strategy.retrain:
        return plan_of(strategy, structs.replace(settings, symbols=None), Path())
    read_table(keys, find_trainer(kind).Params, "train", Path())
    if kind in installed(Gate):
        if not any(gate.kind == kind for gate in settings.gates.values()):
            raise InputError(f"strategies.{name} has no {kind} gate to train; see --strategy")
    elif "model" not in strategy.params:
        raise InputError(f"strategies.{name} takes no model to train; see --strategy")
    return FitPlan(kind, keys)
