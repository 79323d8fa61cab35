"""Gives a model from any library the contract of the dataset that it was fitted to."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from tickpaper.errors import InputError
from tickpaper.input_limits import MODEL
from tickpaper.serving.contract import METADATA_KEY, Card, Contract, Predicts, encode_contract
from tickpaper.storage.outputs import replacing
from tickpaper.units import nanoseconds
from tickpaper.validation import read_value, suggest


def stamp(
    model: str | PathLike[str],
    dataset: str | PathLike[str],
    inputs: Sequence[str],
    *,
    horizon_s: float,
    predicts: Predicts = "classes",
    window: int = 1,
    until_ns: int | None = None,
) -> None:
    """Rewrites the file. `until_ns` is the `time_ns` of the last row used, if not the dataset's last."""
    columns, about = _describe(Path(dataset))
    for name in inputs:
        if name not in columns:
            raise InputError(f"{dataset} has no column {name!r}; {suggest(name, columns)}")
    first_ns, last_ns = about["span_ns"]
    contract = Contract(
        kind="custom",
        features=tuple(inputs),
        feature_version=about["feature_version"],
        scaling="none",
        interval=about["interval"],
        horizon_s=horizon_s,
        trained_on=(first_ns, int(until_ns or last_ns) + nanoseconds(horizon_s)),
        symbols=_symbols(Path(dataset)),
        predicts=read_value(predicts, Predicts, "predicts", Path()),
        window=window,
        definitions=about["definitions"],
        card=Card(summary=f"{predicts} over {horizon_s:g} s.", inputs=(Path(dataset).name,)),
    )
    content = with_contract(MODEL.read(Path(model)), contract)
    with replacing(Path(model)) as file:
        file.write(content)


def with_contract(graph: bytes, contract: Contract) -> bytes:
    """The same graph with this contract, in place of any it had."""
    import onnx

    proto = onnx.load_model_from_string(graph)
    others = {entry.key: entry.value for entry in proto.metadata_props}
    onnx.helper.set_model_props(proto, others | {METADATA_KEY: encode_contract(contract)})
    return bytes(proto.SerializeToString())


def _symbols(dataset: Path) -> tuple[str, ...]:
    from pyarrow import parquet

    column = parquet.read_table(dataset, columns=["symbol"], read_dictionary=["symbol"])["symbol"]
    return tuple(sorted(column.unique().to_pylist()))


def _describe(dataset: Path) -> tuple[list[str], dict[str, Any]]:
    from pyarrow import parquet

    try:
        found = parquet.read_metadata(dataset)
        about: dict[str, Any] = msgspec.json.decode((found.metadata or {}).get(b"tickpaper", b"{}"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {dataset} as Parquet: {error}") from None
    if not about.get("span_ns"):
        raise InputError(f"{dataset} does not say how it was made; write it again with `tickpaper features`")
    return found.schema.names, about
