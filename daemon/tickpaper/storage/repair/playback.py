"""An engine that goes as far as a damaged folder can take it."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.events import TapeHeader
from tickpaper.rows import Row
from tickpaper.storage.checkpoints import Checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder
from tickpaper.storage.models import check_event, is_intact, pinned_in
from tickpaper.storage.recovery import engine_at
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.tape import decode_line, read_tape
from tickpaper.units import NEVER


def lost_files(record: object, folder: StateFolder) -> set[str]:
    return {name for name in pinned_in(record) if not is_intact(name, folder)}


class Playback:
    """Owns an engine, and knows how many records it has had."""

    def __init__(self, folder: StateFolder, checkpoint: Checkpoint | None) -> None:
        self._folder = folder
        self.records = checkpoint.records if checkpoint else 0
        self.simulated = False
        self.made_by = checkpoint.versions if checkpoint else {}
        self.obstacle = ""  # other than the tape's end
        self.is_whole = True  # whether every plug-in came back
        state = checkpoint.engine.state if checkpoint else None
        if checkpoint and state and (lost := lost_files((state.settings, state.lineages), folder)):
            self.obstacle, self.is_whole = f"{folder.path / min(lost)} is missing", False
            checkpoint = replace(checkpoint, engine=_without(lost, checkpoint.engine))
        self.engine: Engine = engine_at(folder, checkpoint)

    def play(self, until: int, on_rows: Callable[[list[Row]], None], until_ns: int = NEVER) -> None:
        """Up to that record or time, or to the first record that is not to be had."""
        if not self.is_whole:
            return
        try:
            for lines in self._blocks(until):
                for line in lines:
                    if event := decode_line(line):
                        if event.time_ns > until_ns:
                            return
                        check_event(event, self._folder)
                        if type(event) is TapeHeader:
                            self.simulated, self.made_by = self.simulated or event.simulated, event.versions
                        self.engine.handle(event)
                    self.records += 1
                on_rows(self.engine.take_rows())
        except NewerFormatError:
            raise
        except (InputError, ValueError) as error:
            self.obstacle = str(error).partition(";")[0]
        finally:
            on_rows(self.engine.take_rows())

    def _blocks(self, until: int) -> Iterator[list[bytes]]:
        if self.records < until:
            for _, position, lines in read_tape(self._folder.tape, self.records, 0):
                yield lines[: until - position]
                if self.records >= until:
                    return


def _without(lost: set[str], stored: StoredEngine) -> StoredEngine:
    """The same accounts and orders, with no plug-in running that needs one of these files."""
    state, settings = stored.state, stored.state.settings

    def is_usable(key: str, plugin: object) -> bool:
        return not lost & pinned_in((plugin, state.lineages.get(key)))

    gates = {name: gate for name, gate in settings.gates.items() if is_usable(f"gates.{name}", gate)}
    strategies = {
        name: one
        for name, one in settings.strategies.items()
        if is_usable(f"strategies.{name}", one) and gates.keys() >= set(one.gates)
    }
    settings = replace(settings, gates=gates, strategies=strategies)
    lineages = {key: lineage for key, lineage in state.lineages.items() if key in settings.retrained()}
    feeds = {
        symbol: replace(feed, gates={name: saved for name, saved in feed.gates.items() if name in gates})
        for symbol, feed in stored.feeds.items()
    }
    runners = dict(stored.runners)
    for name in runners.keys() - strategies.keys():
        traders = {symbol: replace(one, strategy=None) for symbol, one in runners[name].traders.items()}
        runners[name] = replace(runners[name], portfolio=None, traders=traders)
    return replace(
        stored, state=replace(state, settings=settings, lineages=lineages), feeds=feeds, runners=runners
    )
