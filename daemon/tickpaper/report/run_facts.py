"""What a journal says of its run as a whole."""

from dataclasses import dataclass
from pathlib import PurePath

import msgspec

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.storage.journal import Journal
from tickpaper.units import SECOND

LIVE_MIDS_LAG_NS = 5 * SECOND


@dataclass(frozen=True)
class RunFacts:
    source: str
    inputs: list[str]  # the names of a replay's files, without their folders, since reports get shared
    end_ns: int
    candle_ns: int  # 0 unless it replayed candles
    thinned_until_ns: int  # 0 unless retention has thinned the journal
    simulated: bool
    approximate_fills: bool
    trials: int

    @property
    def mids_until_ns(self) -> int:
        return self.end_ns - LIVE_MIDS_LAG_NS if self.source == "live" else self.end_ns


class _Recipe(msgspec.Struct):
    files: list[str] = []


def read_facts(journal: Journal) -> RunFacts:
    facts = journal.facts()
    recipe = msgspec.json.decode(facts.get("recipe", "{}"), type=_Recipe)
    return RunFacts(
        source=facts.get("source", "live"),
        inputs=[PurePath(file).name for file in recipe.files],
        end_ns=facts.get("time_ns", 0),
        candle_ns=INTERVALS_NS.get(facts.get("candle_interval", ""), 0),
        thinned_until_ns=facts.get("thinned_until_ns", 0),
        simulated=bool(facts.get("simulated")),
        approximate_fills=bool(facts.get("approximate_fills")),
        trials=facts.get("trials", 1),
    )
