"""Saving state that holds numpy arrays, as MessagePack with .npy inside. Never a pickle."""

import io
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.lib import format as npy

Array = np.ndarray[Any, Any]
State = TypeVar("State")


@lru_cache(maxsize=256)
def _npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    # Writing the header takes far longer than copying a small array, and most arrays share one.
    header = io.BytesIO()
    description = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_2_0(header, description)
    return header.getvalue()


def _encode_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return _npy_header(value.dtype, value.shape) + value.tobytes()
    raise TypeError(f"a {type(value).__name__} cannot be saved")


@lru_cache(maxsize=256)
def _layout(header: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    shape, _, dtype = npy.read_array_header_2_0(io.BytesIO(header[npy.MAGIC_LEN :]))
    return shape, dtype


def _decode_array(_wanted: type, saved: bytes) -> object:
    if not isinstance(saved, bytes):
        raise TypeError(f"Expected an array, got `{type(saved).__name__}`")
    end = npy.MAGIC_LEN + 4 + int.from_bytes(saved[npy.MAGIC_LEN : npy.MAGIC_LEN + 4], "little")
    shape, dtype = _layout(saved[:end])
    return np.frombuffer(bytearray(memoryview(saved)[end:]), dtype).reshape(shape)


pack_state = msgspec.msgpack.Encoder(enc_hook=_encode_array).encode


def unpack_loosely(saved: bytes) -> Any:
    """As dicts, lists and arrays, for a migration."""

    def with_arrays(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: with_arrays(item) for key, item in value.items()}
        if isinstance(value, list):
            return [with_arrays(item) for item in value]
        is_array = isinstance(value, bytes) and value.startswith(npy.MAGIC_PREFIX)
        return _decode_array(np.ndarray, value) if is_array else value

    return with_arrays(msgspec.msgpack.decode(saved))


def unpack_state(saved: bytes, state_type: type[State]) -> State:
    return msgspec.msgpack.decode(saved, type=state_type, dec_hook=_decode_array)
