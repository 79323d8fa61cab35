"""The commands, and what a package needs to add one of its own. docs/own-model.md shows how.

`tickpaper --help` imports every command's module, so each imports numpy and the like inside its functions.
"""

from tickpaper.commands.lookups import read_learners, read_positions, read_strategy_params
from tickpaper.commands.options import DEFAULT_CONFIG, AsJson, ModelName, StateDir, Symbol
from tickpaper.commands.terminal import print_json, print_table, say, warn
from tickpaper.storage.outputs import check_output, replacing, write_csv

__all__ = [
    "DEFAULT_CONFIG",
    "AsJson",
    "ModelName",
    "StateDir",
    "Symbol",
    "check_output",
    "print_json",
    "print_table",
    "read_learners",
    "read_positions",
    "read_strategy_params",
    "replacing",
    "say",
    "warn",
    "write_csv",
]
