"""Disk used for a symbol and a day: `python benchmarks/disk_use.py DATA_FOLDER`.

The journal's growth is that of each recording's second half, since models trade only once they are warm.
"""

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
from tickpaper.service.daemon import COMMIT_EVERY_S, THIN_FOR_S
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.retention.thinning import Thinner
from tickpaper.storage.tape import TapeWriter
from tickpaper.units import DAY, SECOND, nanoseconds

RUN_AGE_NS = 30 * DAY  # thinning keeps more of a run that is shorter than 9 days


class Sizes(NamedTuple):
    journal: int
    thinned: int
    checkpoint: int
    fills: int
    longest_step_s: float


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


def replayed_sizes(lines: list[bytes], instruments: Path, folder: Path) -> Sizes:
    (folder / "config.toml").write_text(config_template())
    (folder / "input.tape").write_bytes(b"".join(lines))
    state = StateFolder(folder / f"state-{len(lines)}")
    inputs = Inputs([folder / "input.tape"], lambda _: None)
    replay(inputs, load_config(folder / "config.toml"), state.path, lambda _: None, instruments, ())
    with Journal(state.journal, writable=True) as journal:
        whole, counts, thinner, longest_s = bytes_in_use(journal), journal.row_counts(), Thinner(journal), 0.0
        journal.set_facts(time_ns=stamp(lines[-1]) + RUN_AGE_NS)
        thinner.allow(stamp(lines[-1]), counts)
        while thinner.has_work:
            began_s = time.thread_time()
            thinner.work(THIN_FOR_S)
            longest_s = max(longest_s, time.thread_time() - began_s)
        checkpoint = max(path.stat().st_size for path in state.checkpoints.iterdir())
        return Sizes(whole, bytes_in_use(journal), checkpoint, counts["fills"], longest_s)


def main(data: Path) -> None:
    titles = (
        "Recording | Seconds | Frames/s | Fills | Tape | Checkpoints | Journal | Thinned | Longest step, ms"
    )
    print(f"| {titles} |\n{'|---' * 9}|")
    for path in sorted((data / "tapes").glob("*.tape.gz")):
        lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        symbols = sum(any(name in line for line in lines) for name in (b".BTCUSDT", b".ETHUSDT"))
        span_ns, instruments = stamp(lines[-1]) - stamp(lines[0]), data / "tapes" / "instruments-bybit.json"
        half = [line for line in lines if stamp(line) <= stamp(lines[0]) + span_ns // 2]
        with tempfile.TemporaryDirectory() as scratch:
            tape = tape_bytes(lines, Path(scratch))
            first, both = (replayed_sizes(part, instruments, Path(scratch)) for part in (half, lines))
        daily = DAY / span_ns / symbols
        cells = [
            f"{span_ns / SECOND:.0f}",
            f"{len(lines) * SECOND / span_ns / symbols:.0f}",
            f"{(both.fills - first.fills) * 2 * daily:,.0f}",
            f"{tape * daily / 1e6:.0f}",
            f"{both.checkpoint * 24 / symbols / 1e6:.1f}",
            f"{(both.journal - first.journal) * 2 * daily / 1e6:.0f}",
            f"{(both.thinned - first.thinned) * 2 * daily / 1e6:.0f}",
            f"{both.longest_step_s * 1000:.0f}",
        ]
        print(f"| {path.name.split('.')[0]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
