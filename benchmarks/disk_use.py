"""Disk used for a symbol and a day: `python benchmarks/disk_use.py DATA_FOLDER`.

The journal's growth is that of each recording's second half, since models trade only once they are warm.
"""

import gc
import gzip
import sys
import tempfile
import time
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tickpaper.commands.setup import config_template
from tickpaper.config.load import load_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.rows import Fill, MidsRow, OrderRow, OrderUpdateRow, SignalRow
from tickpaper.service.daemon import COMMIT_EVERY_S, THIN_FOR_S
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.retention.thinning import Thinner
from tickpaper.storage.tape import TapeWriter
from tickpaper.units import DAY, SECOND, nanoseconds

BUSIEST = "binance-btcusdt-2024-08-08.tape.gz"
RUN_AGE_NS = 30 * DAY  # thinning keeps more of a run that is shorter than 9 days


class Sizes(NamedTuple):
    journal: int
    thinned: int
    checkpoint: int
    fills: int


def stamp(line: bytes) -> int:
    return int(line.partition(b" ")[0])


def tape_bytes(lines: list[bytes], folder: Path) -> int:
    """Written as the daemon writes, with a flush at every commit."""
    writer = TapeWriter(folder, 0, 0)
    for _, batch in groupby(lines, lambda line: stamp(line) // nanoseconds(COMMIT_EVERY_S)):
        writer.append(list(batch))
    writer.close()
    return writer.segment.path.stat().st_size


def bytes_in_use(journal: Journal) -> int:
    return journal.size_bytes() - journal.pragma("freelist_count") * journal.pragma("page_size")


def replayed(lines: list[bytes], instruments: Path, folder: Path) -> StateFolder:
    (folder / "config.toml").write_text(config_template())
    (folder / "input.tape").write_bytes(b"".join(lines))
    state = StateFolder(Path(tempfile.mkdtemp(dir=folder)))
    inputs = Inputs([folder / "input.tape"], lambda _: None)
    replay(inputs, load_config(folder / "config.toml"), state.path, lambda _: None, instruments, ())
    return state


def thin(journal: Journal, until_ns: int) -> list[float]:
    """Returns the CPU seconds of each step."""
    thinner, steps_s = Thinner(journal), []
    journal.set_facts(time_ns=until_ns + RUN_AGE_NS)
    thinner.allow(until_ns, journal.row_counts())
    while thinner.has_work:
        began_s = time.thread_time()
        thinner.work(THIN_FOR_S)
        steps_s.append(time.thread_time() - began_s)
    return steps_s


def sizes(state: StateFolder) -> Sizes:
    with Journal(state.journal, writable=True) as journal:
        whole = bytes_in_use(journal)
        thin(journal, journal.facts()["time_ns"])
        checkpoint = max(path.stat().st_size for path in state.checkpoints.iterdir())
        return Sizes(whole, bytes_in_use(journal), checkpoint, journal.row_counts()["fills"])


def thin_many_symbols(journal: Journal, symbols: int) -> str:
    """Copies one symbol's rows to many, and times the thinning of that."""
    db, end_ns = journal.db, journal.facts()["time_ns"]
    (start_ns,) = db.execute("SELECT min(time_ns) FROM epochs").fetchone()
    db.execute(
        "CREATE TEMP TABLE copies AS SELECT value AS copy FROM json_each(?)", (str([*range(symbols)]),)
    )
    with journal.transaction():
        for kind in (MidsRow, SignalRow, OrderRow, OrderUpdateRow, Fill):
            names = (f"{n} || copy" if n in ("symbol", "order_id") else n for n in kind.__struct_fields__)
            db.execute(f"CREATE TEMP TABLE one AS SELECT * FROM {kind.table}")
            db.execute(f"DELETE FROM {kind.table}")
            db.execute(
                f"INSERT INTO {kind.table} SELECT {', '.join(names)} FROM one, copies ORDER BY time_ns"
            )
            db.execute("DROP TABLE one")
    gc.freeze()  # as the daemon does
    steps_s = thin(journal, end_ns)
    share = sum(steps_s) * SECOND / (end_ns - start_ns)
    return (
        f"Thinning {symbols} symbols: {share:.2%} of a core, in steps of up to {max(steps_s) * 1000:.0f} ms"
    )


def main(data: Path) -> None:
    titles = "Recording | Seconds | Frames/s | Fills | Tape | Checkpoints | Journal | Thinned"
    print(f"| {titles} |\n{'|---' * 8}|")
    for path in sorted((data / "tapes").glob("*.tape.gz")):
        lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        symbols = sum(any(name in line for line in lines) for name in (b".BTCUSDT", b".ETHUSDT"))
        span_ns, instruments = stamp(lines[-1]) - stamp(lines[0]), data / "tapes" / "instruments-bybit.json"
        half = [line for line in lines if stamp(line) <= stamp(lines[0]) + span_ns // 2]
        with tempfile.TemporaryDirectory() as scratch:
            tape = tape_bytes(lines, Path(scratch))
            first, both = (sizes(replayed(part, instruments, Path(scratch))) for part in (half, lines))
        daily = DAY / span_ns / symbols
        cells = [
            f"{span_ns / SECOND:.0f}",
            f"{len(lines) * SECOND / span_ns / symbols:.0f}",
            f"{(both.fills - first.fills) * 2 * daily:,.0f}",
            f"{tape * daily / 1e6:.0f}",
            f"{both.checkpoint * 24 / symbols / 1e6:.1f}",
            f"{(both.journal - first.journal) * 2 * daily / 1e6:.0f}",
            f"{(both.thinned - first.thinned) * 2 * daily / 1e6:.0f}",
        ]
        print(f"| {path.name.split('.')[0]} | {' | '.join(cells)} |")
    lines = gzip.decompress((data / "tapes" / BUSIEST).read_bytes()).splitlines(keepends=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Journal(replayed(lines, instruments, Path(scratch)).journal, writable=True) as journal,
    ):
        print(f"\n{thin_many_symbols(journal, 300)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
