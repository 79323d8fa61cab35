"""What `train`, `evaluate` and `starter-models` do around a Trainer."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from tickpaper.config.file import read_toml
from tickpaper.config.retrain import FROM_THE_STRATEGY, check_function, require_modules
from tickpaper.errors import InputError
from tickpaper.input_limits import check_nesting
from tickpaper.plugins.loading import TRAINERS, params_as_builtins, registered, split_file_kind
from tickpaper.serving import Contract, Model, load_model
from tickpaper.storage.outputs import check_output, replacing
from tickpaper.training.stamping import with_contract
from tickpaper.training.tables import FunctionTrainer, TableTrainer
from tickpaper.training.trainer import Evaluation, Job, Trainer
from tickpaper.units import iso_time
from tickpaper.validation import as_table, keys_of, read_table, suggest

# The `onnx` strategy serves several kinds. This one has its starter, and scores models with no contract.
PLAIN_STRATEGY, PLAIN_KIND = "onnx", "mlp"


def kinds() -> list[str]:
    return list(registered(TRAINERS))


def find_trainer(kind: str, folder: Path = Path()) -> Trainer:
    """A relative `file.py:function` is under `folder`."""
    if in_file := split_file_kind(kind):
        check_function(path := folder / Path(in_file[0]).expanduser(), in_file[1])
        return FunctionTrainer(path, in_file[1])
    kind = PLAIN_KIND if kind == PLAIN_STRATEGY else kind
    if kind not in kinds():
        raise InputError(f"unknown kind of model {kind!r}; {suggest(kind, [*kinds(), 'file.py:function'])}")
    trainer: Trainer = registered(TRAINERS)[kind].load()
    return trainer


def read_settings(settings: Sequence[str]) -> dict[str, Any]:
    """Each is `key=value`. The value is TOML, and a bare word is text."""
    table = {}
    for setting in settings:
        check_nesting("--set", setting)
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set {setting} has no value; write --set {setting}=VALUE")
        try:
            table[key] = tomllib.loads(f"value = {text}")["value"]
        except ValueError:
            table[key] = text
    return table


def require_train_extra() -> None:
    require_modules(Trainer.requires)


def _check_inputs(job: Job) -> None:
    for path in job.inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist")


def train(kind: str, job: Job, settings: dict[str, Any], output: Path, notes: Sequence[str] = ()) -> Contract:
    """Fit a model and write it, whole or not at all. `settings` become the job's params."""
    trainer = find_trainer(kind)
    check_output(output, job.inputs)
    if job.config and isinstance(trainer, TableTrainer):
        settings = _keys_in_config(job.config, output, FROM_THE_STRATEGY) | settings
    content = fit(trainer, kind, job, settings, notes)
    contract = Model(content).contract
    assert contract
    with replacing(output) as file:
        file.write(content)
    return contract


def fit(trainer: Trainer, kind: str, job: Job, settings: dict[str, Any], notes: Sequence[str] = ()) -> bytes:
    """The model file, with its contract and card."""
    job = replace(job, params=read_table(settings, trainer.Params, kind, Path()))
    _check_inputs(job)
    require_modules(trainer.requires)
    if "torch" in trainer.requires:
        from tickpaper.training.fitting import prepare_torch

        prepare_torch(job)
    trained = trainer.train(job)
    card = structs.replace(
        trained.contract.card,
        notes=(*trained.contract.card.notes, *notes),
        inputs=tuple(path.resolve().name for path in job.inputs),
        params=params_as_builtins(job.params, lambda path: path.name),
    )
    return with_contract(trained.graph, structs.replace(trained.contract, card=card))


def find_model(name: str, inputs: Sequence[Path] = ()) -> Model:
    """A file, or the starter model of a kind."""
    known = [*kinds(), PLAIN_STRATEGY]
    if name in known and not Path(name).is_file():
        return load_model(find_trainer(name).starter_for(inputs))
    if name.isidentifier() and not Path(name).exists():
        raise InputError(f"{name} is neither a file nor a kind of model; {suggest(name, known)}")
    return load_model(Path(name))


def _keys_in_config(config: Path, model: Path, keys: Sequence[str]) -> dict[str, Any]:
    """As the first strategy that serves this file has them."""
    for name, table in as_table(read_toml(config).get("strategies", {}), "strategies").items():
        file = as_table(table, f"strategies.{name}").get("model")
        if isinstance(file, str) and (config.parent / Path(file).expanduser()).resolve() == model.resolve():
            return {key: table[key] for key in keys if key in table}
    return {}


def evaluate(name: str, job: Job, settings: dict[str, Any] | None = None) -> Evaluation:
    _check_inputs(job)
    model = find_model(name, job.inputs)
    contract = model.contract
    trainer = find_trainer(contract.kind if contract and not contract.predicts else PLAIN_KIND)
    configured = (
        _keys_in_config(job.config, Path(name), keys_of(trainer.EvaluateParams)) if job.config else {}
    )
    params = read_table(configured | (settings or {}), trainer.EvaluateParams, "evaluate", Path())
    evaluation = trainer.evaluate(model, replace(job, params=params))
    if contract and contract.trained_on:
        (first_ns, last_ns), times = contract.trained_on, evaluation.rows["time_ns"]
        if seen := np.count_nonzero((times >= first_ns) & (times <= last_ns)):
            job.warn(
                f"{seen:,} of {len(times):,} predictions overlap the model's training span, "
                f"{iso_time(first_ns)} to {iso_time(last_ns)}, so these scores flatter it; use later data"
            )
    return evaluation


def rebuild_starters(
    data: Path, chosen: Sequence[str], device: str, say: Callable[[str], None], warn: Callable[[str], None]
) -> Iterator[tuple[Path, Contract]]:
    """Those of the chosen kinds, or of all. Every input is found before the first is trained."""
    plans = []
    for kind in chosen or kinds():
        for starter in find_trainer(kind).starters:
            inputs: list[Path] = []
            for pattern in starter.inputs:
                if not (found := sorted(data.glob(pattern))):
                    raise InputError(f"the starter {starter.path.name} of {kind} needs {data / pattern}")
                inputs += found[:1] if starter.first_only else found
            plans.append((kind, starter, Job(inputs, None, starter.symbol, device, say, warn)))
    if not plans:
        raise InputError(f"{', '.join(chosen)} has no starter model")
    for kind, starter, job in plans:
        say(f"Training {starter.path.name} of {kind}.")
        yield starter.path, train(kind, job, starter.params, starter.path, starter.notes)
