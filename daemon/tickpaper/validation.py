"""TOML tables to typed values, with errors that name the key and the mend."""

import re
import typing
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from tickpaper.errors import InputError

Table = dict[str, Any]
Typed = TypeVar("Typed", bound=Struct)

_TOML_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def suggest(word: str, valid: Collection[str]) -> str:
    # A key that lacks its unit is too far from the real one for a spelling match.
    nearest = [name for name in valid if name.startswith(f"{word}_") or name.lower() == word.lower()]
    if nearest := nearest or get_close_matches(word.lower(), valid, 1):
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(valid)}" if valid else "there are none"


def keys_of(table_type: type[Struct]) -> list[str]:
    return [field.encode_name for field in structs.fields(table_type)]


def as_table(raw: object, path: str) -> Table:
    if not isinstance(raw, dict):
        raise InputError(f"{path} must be a table, written as [{path}]")
    return raw


def refuse_unknown(keys: Iterable[str], valid: Collection[str], path: str) -> None:
    for key in keys:
        if key not in valid:
            raise InputError(f"unknown key {join(path, key)}; {suggest(key, valid)}")


def read_table(raw: object, table_type: type[Typed], path: str, folder: Path) -> Typed:
    """Paths are taken relative to `folder`."""
    table = as_table(raw, path)
    refuse_unknown(table, keys_of(table_type), path)
    values = {}
    for field in structs.fields(table_type):
        key = join(path, field.encode_name)
        if field.encode_name in table:
            values[field.name] = read_value(table[field.encode_name], field.type, key, folder)
        elif field.required:
            raise InputError(f"{key} is missing")
    try:
        return table_type(**values)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def read_value(raw: object, wanted: Any, path: str, folder: Path) -> Any:
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    is_optional = origin is UnionType and arguments[1:] == (NoneType,) and raw is not None
    table_type = arguments[0] if is_optional else wanted
    if isinstance(table_type, type) and issubclass(table_type, Struct):
        return read_table(raw, table_type, path, folder)
    if origin is dict:
        entries = as_table(raw, path).items()
        return {key: read_value(value, arguments[1], join(path, key), folder) for key, value in entries}
    if origin is Literal and not any(raw == choice and type(raw) is type(choice) for choice in arguments):
        choices = [str(choice) for choice in arguments]
        mend = suggest(raw, choices) if isinstance(raw, str) and raw not in choices else suggest("", choices)
        raise InputError(f"{path} cannot be {raw!r}; {mend}")

    def to_path(path_type: type, text: object) -> Path:
        if path_type is not Path or not isinstance(text, str):
            raise TypeError("Expected a path, as text")
        return folder / Path(text).expanduser()

    try:
        return msgspec.convert(raw, wanted, dec_hook=to_path)
    except msgspec.ValidationError as error:
        expected = re.sub(r", got `\w+`| \| null", "", str(error))
        expected = re.sub(r"`(\w+)`", lambda word: _TOML_WORDS.get(word[1], word[0]), expected)
        raise InputError(f"{path} cannot be {raw!r:.80}: {expected[0].lower()}{expected[1:]}") from None
