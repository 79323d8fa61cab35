"""From files and a recipe to the dataset that suits them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tickpaper.config.file import read_toml
from tickpaper.config.load import load_features
from tickpaper.data.candles import common_interval
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.datasets.bar_table import BarDataset
from tickpaper.datasets.named import feed_settings, open_inputs
from tickpaper.datasets.table import BookDataset, Dataset, Recipe
from tickpaper.errors import Warn
from tickpaper.plugins.inputs import unfit_for


def open_for(paths: Sequence[Path], recipe: Recipe, config: Path | None, warn: Warn) -> tuple[Inputs, Recipe]:
    """The recipe comes back with its interval, and with what the config adds."""
    strategies = read_toml(config).get("strategies") if config else None
    # Their models may not exist yet, so the strategies are not loaded.
    tables = (
        [each for each in strategies.values() if isinstance(each, dict)]
        if isinstance(strategies, dict)
        else []
    )
    models = [each for each in tables if each.get("kind") == "onnx" and isinstance(each.get("inputs"), list)]
    every_name = (*recipe.inputs, *(str(name) for table in models for name in table["inputs"]))
    inputs = open_inputs(paths, warn, every_name, recipe.symbols)
    interval = recipe.interval or (common_interval(inputs.candles, "--interval") if inputs.candles else None)
    if config is None:
        return inputs, replace(recipe, interval=interval)
    features, settings = load_features(config), feed_settings(config)
    for name, feature in list(features.items()):
        if problem := unfit_for(feature, interval):
            warn(f"features.{name} is left out: {problem}")
            del features[name]
    named = [str(name) for table in models if table.get("interval") == interval for name in table["inputs"]]
    return inputs, replace(
        recipe, interval=interval, features=features, inputs=(*recipe.inputs, *named), settings=settings
    )


def make_dataset(inputs: Inputs, recipe: Recipe, warn: Warn, on_progress: Progress | None = None) -> Dataset:
    if recipe.interval:
        return BarDataset(inputs, recipe, recipe.interval, on_progress)
    return BookDataset(inputs, recipe, warn, on_progress)
