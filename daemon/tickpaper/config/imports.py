"""Which files beside a plug-in's own it imports. They are part of what it computes."""

import ast
from collections.abc import Iterator
from pathlib import Path


def imported_neighbours(file: Path, module: str) -> list[Path]:
    """Directly or not, in a fixed order. `module` is the file's dotted name, if it is part of a package."""
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    # An installed package has every other library beside it.
    only = module.partition(".")[0] if root.name in ("site-packages", "dist-packages") else None
    found = [file]
    for each in found:
        for name in _imported_names(each, root):
            for length in range(1, len(name) + 1) if only in (None, name[0]) else ():
                stem = root.joinpath(*name[:length])
                paths = (stem.with_suffix(".py"), stem / "__init__.py")
                found += [path for path in paths if path.is_file() and path not in found]
    return found[1:]


def _imported_names(file: Path, root: Path) -> Iterator[tuple[str, ...]]:
    """From the text, since an import inside a function has not run yet. Some may be no module."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # compiled, or it fails when it is imported
    package = file.relative_to(root).parts[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            source = (*start, *filter(None, (node.module or "").split(".")))
            yield from ((*source, alias.name) for alias in node.names)
