"""What onnxruntime does not tell of a graph, read from its bytes. Serving does without the `onnx` package."""

import re

_CLASS_NAMES = re.compile(rb"\x0a\x13classlabels_strings")
_NEXT_STRING = 0x4A  # field 9 of an attribute


def class_names(graph: bytes) -> tuple[str, ...]:
    """As its last classifier lists them, which is the order of that one's scores."""
    names: list[str] = []
    for found in _CLASS_NAMES.finditer(graph):
        at, names = found.end(), []
        while graph[at : at + 1] == bytes([_NEXT_STRING]) and (length := graph[at + 1]) < 128:
            names.append(graph[at + 2 : at + 2 + length].decode(errors="replace"))
            at += 2 + length
    return tuple(names)
