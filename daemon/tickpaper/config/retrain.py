"""A `retrain` table. The trainer's own code is not run here: the daemon must not import what it imports."""

import symtable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, structs

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.config.file import blamed_on
from tickpaper.errors import InputError
from tickpaper.input_limits import PLUGIN
from tickpaper.plugins.api import Plugin
from tickpaper.plugins.loading import TRAINERS, registered, split_file_kind
from tickpaper.plugins.portfolio import Portfolio
from tickpaper.settings import ModelInputs, PluginSettings, Retrain, Seconds, StrategySettings
from tickpaper.units import DAY, SECOND, nanoseconds
from tickpaper.validation import Table, as_table, keys_of, read_table, refuse_unknown, suggest

Configured = TypeVar("Configured", bound=PluginSettings)

FROM_THE_STRATEGY = ("inputs", "interval", "window", "predicts", "logits")  # keys of `train --set` too


class _FunctionKeys(Struct):
    inputs: tuple[str, ...] = ()
    horizon_s: Seconds | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0


def with_retrain(settings: Configured, table: Table, sample: Plugin, key: str, folder: Path) -> Configured:
    """`table` is the plug-in's own, and `sample` an instance of it."""
    if isinstance(sample, Portfolio):
        raise InputError(f"{key} is a Portfolio, and only a strategy or a gate can be retrained")
    if "model" not in settings.params:
        raise InputError(f"{key} has no `model` key, so there is nothing to retrain")
    wanted = settings.model_inputs if isinstance(settings, StrategySettings) else None
    retrain = _read_retrain(table["retrain"], wanted, f"{key}.retrain", folder)
    own, asked = (
        wanted.interval if wanted else next((need.interval for need in sample.bar_needs), None),
        retrain.interval,
    )
    if asked and asked not in INTERVALS_NS:
        raise InputError(f"{key}.retrain.interval cannot be {asked!r}; {suggest(asked, INTERVALS_NS)}")
    if asked not in (None, own) and (not own or "model" in table or "interval" in table):
        reads = f"{own} bars" if own else "the book"
        raise InputError(f"{key}.retrain.interval is {asked}, but {key} reads {reads}; remove it")
    settings = structs.replace(settings, retrain=structs.replace(retrain, interval=asked or own))
    return settings if "model" in table else settings.with_model(None)


def _read_retrain(raw: object, wanted: ModelInputs | None, key: str, folder: Path) -> Retrain:
    """The keys that every schedule has share a table with those of its trainer."""
    table = as_table(raw, key)
    common_keys = [name for name in keys_of(Retrain) if name != "params"]
    retrain = read_table({name: table[name] for name in common_keys if name in table}, Retrain, key, folder)
    with blamed_on(f"{key}.trainer"):
        trainer, params_type = _find_trainer(retrain.trainer, folder)
    if ("inputs" in keys_of(params_type)) != bool(wanted):
        fault = (
            "has its own inputs; use gbm or a file.py:function" if wanted else "needs the strategy's `inputs`"
        )
        raise InputError(f"{key}.trainer: {retrain.trainer} {fault}")
    own_keys = [name for name in keys_of(params_type) if name not in common_keys]
    if wanted:
        own_keys = [name for name in own_keys if name not in (*FROM_THE_STRATEGY, "test_share")]
    refuse_unknown(table, common_keys + own_keys, key)
    own = {name: table[name] for name in sorted(own_keys) if name in table}
    shape = {"window": wanted.window} if wanted and "window" in keys_of(params_type) else {}
    read_table(own | shape, params_type, key, folder)
    if (
        wanted
        and wanted.interval
        and own.get("horizon_s", 0) % (bar_s := INTERVALS_NS[wanted.interval] // SECOND)
    ):
        raise InputError(
            f"{key}.horizon_s must be a whole number of {wanted.interval} bars, of {bar_s} s each"
        )
    if nanoseconds(own.get("horizon_s", 0)) >= retrain.window_days * DAY:
        raise InputError(f"{key}: horizon_s must be shorter than window_days, or no label is ever known")
    return structs.replace(retrain, trainer=trainer, params=own)


def _find_trainer(trainer: str, folder: Path) -> tuple[str, type[Struct]]:
    """Its name, with any path made absolute, and the type of its keys."""
    if in_file := split_file_kind(trainer):
        path = folder / Path(in_file[0]).expanduser()
        check_function(path, in_file[1])
        require_modules(("onnx",))
        return f"{path}:{in_file[1]}", _FunctionKeys
    kinds = registered(TRAINERS)
    if trainer not in kinds:
        raise InputError(f"unknown trainer {trainer!r}; {suggest(trainer, [*kinds, 'file.py:function'])}")
    found = kinds[trainer].load()
    require_modules(found.requires)
    return trainer, found.Params


def require_modules(names: tuple[str, ...]) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise InputError(f"training needs {missing[0]}; install it from a clone: pip install '.[train]'")


def check_function(path: Path, name: str) -> None:
    try:
        symbols = symtable.symtable(PLUGIN.read(path).decode("utf-8-sig"), str(path), "exec").get_symbols()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None
    defined = [symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()]
    if name not in defined:
        raise InputError(f"{path} has no function {name!r}; {suggest(name, defined)}")
