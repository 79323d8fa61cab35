"""Works out what a model is fed, from the config's keys and its contract, or says why they do not fit."""

from typing import Annotated, Literal, NamedTuple, TypeVar

import numpy as np
from msgspec import UNSET, Meta, UnsetType

import tickpaper
from tickpaper import FEATURE_NAMES, FEATURE_VERSION, STANDARD_FEATURE_COUNT, InputError, InputNeed
from tickpaper.bars import BAR_FEATURE_VERSION
from tickpaper.datasets import BOOK_COLUMNS, BOOK_SHAPE, CLASSES
from tickpaper.serving import Contract, Model, Predicts

KINDS = ("mlp", "lob_cnn")
STANDARD_LAYOUTS: dict[tuple[int | None, ...], tuple[str, ...]] = {
    (STANDARD_FEATURE_COUNT,): FEATURE_NAMES[:STANDARD_FEATURE_COUNT],
    (len(FEATURE_NAMES),): FEATURE_NAMES,
    BOOK_SHAPE: BOOK_COLUMNS,
}
FLOATS = (np.float32, np.float64)

Scaling = Literal["running", "none"]
Value = TypeVar("Value")


class ModelKeys(tickpaper.Params, frozen=True):
    """How to feed a model and read it. A key that is UNSET comes from its contract, or has a default."""

    logits: bool = False
    scaling: Scaling | None = None
    output: str | None = None
    # UNSET is left out of the stored settings, so those of a run that began without these keys still match.
    inputs: Annotated[tuple[str, ...], Meta(min_length=1)] | UnsetType = UNSET
    interval: str | UnsetType = UNSET
    window: Annotated[int, Meta(ge=1)] | UnsetType = UNSET
    predicts: Predicts | UnsetType = UNSET
    entry_bps: Annotated[float, Meta(ge=0, le=10_000)] | UnsetType = UNSET


class Layout(NamedTuple):
    """`source` is set for a standard layout, which is copied whole: `normalised`, `raw` or `book`."""

    need: InputNeed
    predicts: Predicts
    shape: tuple[int, ...] = ()  # of one decision's input, without the first axis
    source: str | None = None


def refusal(model: Model, expected: str, found: object) -> InputError:
    return InputError(f"{model.name}: expected {expected}; found {found}")


def _given(value: Value | UnsetType, default: Value) -> Value:
    return default if value is UNSET else value


def layout_of(model: Model | None, keys: ModelKeys) -> Layout:
    contract = model.contract if model else None
    need = InputNeed(_given(keys.inputs, ()), _given(keys.interval, None), _given(keys.window, 1))
    layout = Layout(need, _given(keys.predicts, "classes"))
    if model and contract and contract.predicts:
        layout = _from_contract(model, contract, keys)
    elif model and contract:
        model.require(*KINDS, feature_version=FEATURE_VERSION, classes=CLASSES)
    need = layout.need
    if keys.entry_bps is not UNSET and layout.predicts != "return_bps":
        raise InputError(
            f'entry_bps needs predicts = "return_bps", and this model predicts {layout.predicts}'
        )
    if need.interval and not need.names:
        raise InputError('on bars, `inputs` must name the model\'s inputs, such as ["return_1", "rsi"]')
    if model is None:
        return layout
    if not need.names or (contract and not contract.predicts):
        return _standard(model, layout, keys.scaling)
    if keys.scaling == "running":
        raise InputError("`scaling` is for a model without `inputs`; name a z-score as z_imbalance")
    return layout._replace(shape=_shape_for(model, len(need.names), need.window))


def _from_contract(model: Model, contract: Contract, keys: ModelKeys) -> Layout:
    assert contract.predicts
    model.require(
        contract.kind, feature_version=BAR_FEATURE_VERSION if contract.interval else FEATURE_VERSION
    )
    for key, trained in (
        ("inputs", contract.features),
        ("interval", contract.interval),
        ("window", contract.window),
        ("predicts", contract.predicts),
    ):
        if (given := getattr(keys, key)) not in (UNSET, trained):
            raise refusal(model, f"{key} = {trained!r}, as in its contract", repr(given))
    return Layout(
        InputNeed(contract.features, contract.interval, contract.window, contract.definitions),
        contract.predicts,
    )


def _fits(model: Model, shape: tuple[int | None, ...]) -> bool:
    match model.inputs:
        case [port] if port.dtype in FLOATS and len(port.shape) == len(shape) + 1:
            return all(axis in (None, length) for axis, length in zip(port.shape, (1, *shape), strict=True))
    return False


def _shape_refusal(model: Model, shapes: str, mend: str) -> InputError:
    found = " and ".join(map(str, model.inputs)) or "none"
    return refusal(model, f"one input, float or double, shaped {shapes}", f"{found}. {mend}")


def _shape_for(model: Model, width: int, window: int) -> tuple[int, ...]:
    shapes = [(width,), (window, width), (1, window, width)][window > 1 :]
    for shape in shapes:
        if _fits(model, shape):
            return shape
    listed = " or ".join(f"[1,{','.join(map(str, shape))}]" for shape in shapes)
    raise _shape_refusal(model, listed, f"The config has {width} `inputs`, and `window` = {window}")


def _standard(model: Model, layout: Layout, scaling: Scaling | None) -> Layout:
    """Without `inputs`, the length of the last axis says which built-in features are meant."""
    window, contract = layout.need.window, model.contract
    ends = model.inputs[0].shape[1 if window == 1 else -1 :] if model.inputs else ()
    names = STANDARD_LAYOUTS.get(ends)
    if names is None or (window == 1 and not _fits(model, ends)):
        shapes = "[1,12], [1,13] or [1,2,20]" if window == 1 else f"[1,{window},12] or [1,{window},13]"
        raise _shape_refusal(
            model, shapes, "For any other, name its `inputs`, and set `window` for a sequence"
        )
    if contract and contract.features != names:
        found = f"a contract for {', '.join(contract.features) or 'none'}"
        raise refusal(model, f"the features {', '.join(names)}", found)
    if contract and names != BOOK_COLUMNS:
        trained: Scaling = "running" if contract.scaling == "running" else "none"
        if scaling not in (None, trained):
            raise refusal(model, f'scaling = "{trained}", as in its contract', f'"{scaling}"')
        scaling = trained
    source = "book" if names == BOOK_COLUMNS else "raw" if scaling == "none" else "normalised"
    names = tuple(f"z_{name}" for name in names) if source == "normalised" else names
    if layout.need.interval or tuple(layout.need.names) not in ((), names):
        raise refusal(model, f"the book's {', '.join(names)}, as in its contract", "other `inputs`")
    need = layout.need._replace(names=names)
    if window > 1:
        return layout._replace(need=need, shape=_shape_for(model, len(names), window))
    return layout._replace(need=need, shape=BOOK_SHAPE if source == "book" else (len(names),), source=source)
