"""The TOML file itself. Light enough for commands that only need to find the daemon."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tickpaper.errors import InputError
from tickpaper.input_limits import CONFIG, MODEL, read_document
from tickpaper.validation import Table, read_value

# In ONNX's protobuf, up to the name's length.
_WEIGHTS_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


@contextmanager
def blamed_on(culprit: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from None


def model_files(path: Path) -> list[Path]:
    """A model or plug-in file and the files of weights beside it that its graph names."""
    names = [f"{path.name}.data"]
    if path.suffix != ".py":
        graph = MODEL.read(path)
        listed = {graph[at.end() : at.end() + at[1][0]] for at in _WEIGHTS_FILE.finditer(graph)}
        names += sorted(name.decode(errors="replace") for name in listed if b"\0" not in name)
    # onnxruntime reads none from outside the model's folder.
    inside = [Path(name) for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]
    files = list(dict.fromkeys([path, *filter(Path.is_file, (path.parent / name for name in inside))]))
    MODEL.check(path, sum(file.stat().st_size for file in files))
    return files


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(read_document(path, CONFIG))
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist; `tickpaper init` writes one, and -c names another"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:  # tomllib lets through that of a number with thousands of digits
        raise InputError(f"{path} is not valid TOML: {error}") from None


def state_dir_of(document: Table, path: Path) -> Path:
    state_dir: Path = read_value(
        document.get("state_dir", "state"), Path, "state_dir", path.absolute().parent
    )
    return state_dir
