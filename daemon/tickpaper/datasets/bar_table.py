"""A dataset with a row for each closed bar."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tickpaper.arrays import Array
from tickpaper.bars.bar import INTERVALS_NS, PRICE_COLUMNS, REST_COLUMNS
from tickpaper.bars.features import BAR_FEATURE_NAMES, BAR_FEATURE_VERSION, missing_columns, required_columns
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.datasets.bar_rows import BarBlock, bar_blocks, check_horizon, read_history
from tickpaper.datasets.labels import CLASSES, NO_LABEL, default_threshold_bps, label_moves
from tickpaper.datasets.profile import FeatureHealth, HorizonMoves
from tickpaper.datasets.survey import ColumnSurvey
from tickpaper.datasets.table import Dataset, Recipe, as_column, as_texts
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed

SURVEYED_BARS = (1, 4, 24)  # when no horizon is asked for
THRESHOLD_SHARE = 0.25  # of the rows, from the start


class BarDataset(Dataset):
    feature_version = BAR_FEATURE_VERSION

    def __init__(self, inputs: Inputs, recipe: Recipe, interval: str, on_progress: Progress | None) -> None:
        if recipe.normalised or recipe.book or recipe.levels:
            raise InputError("z-scores and levels are of the book, and these rows are bars")
        # A recording has REST's columns only if its run asked for them, so they are there only by name.
        built_in = [
            name
            for name in BAR_FEATURE_NAMES
            if inputs.candles or REST_COLUMNS.isdisjoint(required_columns([name]))
        ]
        wanted = recipe.named([*PRICE_COLUMNS, *built_in], interval)
        assert wanted
        for horizon_s in recipe.horizons_s:
            check_horizon(horizon_s, interval)
        history = read_history(inputs, wanted, recipe.settings, Path(), on_progress)
        series = [history.bars(symbol, BarNeed(interval, 1)) for symbol in history.symbols]
        lacking = {name for name in built_in if all(missing_columns(bars, [name]) for bars in series)}
        wanted = recipe.named([*PRICE_COLUMNS, *(name for name in built_in if name not in lacking)], interval)
        assert wanted
        surveyed_s = [count * INTERVALS_NS[interval] / 1e9 for count in SURVEYED_BARS]
        super().__init__(recipe, wanted, wanted.names, surveyed_s)
        self._blocks = list(
            bar_blocks(history, wanted, Path(), [symbol.upper() for symbol in recipe.symbols])
        )
        self._survey = ColumnSurvey(wanted.names[len(PRICE_COLUMNS) :])
        self._moves: list[HorizonMoves] = []

    def health(self) -> Iterator[FeatureHealth]:
        return self._survey.health()

    def moves(self) -> Iterator[HorizonMoves]:
        return iter(self._moves)

    def tables(self) -> Iterator[pa.Table]:
        if not (blocks := self._blocks):
            return
        time_ns = np.concatenate([block.close_ns for block in blocks])
        order = np.argsort(time_ns, kind="stable")
        moves = [np.column_stack([block.moves_bps(each) for each in self.horizons_s]) for block in blocks]
        moves_bps = np.concatenate(moves)[order]
        for column, horizon_s in zip(moves_bps.T, self.horizons_s, strict=True):
            if self.thresholds_bps[horizon_s] is None and len(known := column[~np.isnan(column)]):
                self.thresholds_bps[horizon_s] = default_threshold_bps(
                    known[: int(len(known) * THRESHOLD_SHARE) + 1]
                )
        for block, own_moves in zip(blocks, moves, strict=True):
            self._add_to_survey(block, own_moves)
        codes = np.repeat(np.arange(len(blocks)), [len(block.close_ns) for block in blocks])
        columns = [as_column(time_ns[order]), as_texts([block.symbol for block in blocks], codes[order])]
        for values in np.concatenate([block.values for block in blocks])[order].T:
            columns.append(as_column(values, ~np.isnan(values)))
        yield self.finish(time_ns[order], columns, moves_bps, self.label(moves_bps))

    def _add_to_survey(self, block: BarBlock, moves_bps: Array) -> None:
        self._survey.add(block.symbol, block.values[:, len(PRICE_COLUMNS) :])
        cost_bps = 2 * self.recipe.fee_bps
        for column, horizon_s in zip(moves_bps.T, self.horizons_s, strict=True):
            labels = label_moves(column, self.thresholds_bps[horizon_s] or 0.0)
            if len(sizes := np.abs(column[labels != NO_LABEL])):
                shares = np.bincount(labels[labels != NO_LABEL], minlength=len(CLASSES)) / len(sizes)
                figures = sizes.mean(), cost_bps, (sizes > cost_bps).mean()
                self._moves.append(HorizonMoves(block.symbol, horizon_s, len(sizes), list(shares), *figures))
