"""Disk used for a symbol and a day: `python benchmarks/disk_use.py DATA_FOLDER`."""

import gzip
import subprocess
import sys
import tempfile
from itertools import groupby
from pathlib import Path

from tickpaper.commands.setup import config_template
from tickpaper.service.daemon import COMMIT_EVERY_S
from tickpaper.storage.tape import TapeWriter
from tickpaper.units import DAY, SECOND, nanoseconds


def stamp(line: bytes) -> int:
    return int(line.partition(b" ")[0])


def tape_bytes(lines: list[bytes], folder: Path) -> int:
    """Written as the daemon writes, with a flush at every commit."""
    writer = TapeWriter(folder, 0, 0)
    for _, batch in groupby(lines, lambda line: stamp(line) // nanoseconds(COMMIT_EVERY_S)):
        writer.append(list(batch))
    writer.close()
    return writer.segment.path.stat().st_size


def journal_bytes(lines: list[bytes], instruments: Path, folder: Path) -> int:
    (folder / "config.toml").write_text(config_template())
    (folder / "input.tape").write_bytes(b"".join(lines))
    with tempfile.TemporaryDirectory() as state:
        replay = ["replay", "input.tape", "--state-dir", state, "--instruments", str(instruments)]
        subprocess.run(
            [sys.executable, "-m", "tickpaper", *replay], cwd=folder, capture_output=True, check=True
        )
        return (Path(state) / "journal.sqlite").stat().st_size


def main(data: Path) -> None:
    print("| Recording | Symbols | Seconds | Frames/s | Tape, MB | Journal, MB |\n|---|---|---|---|---|---|")
    for path in sorted((data / "tapes").glob("*.tape.gz")):
        lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        symbols = sum(any(name in line for line in lines) for name in (b".BTCUSDT", b".ETHUSDT"))
        span_ns, instruments = stamp(lines[-1]) - stamp(lines[0]), data / "tapes" / "instruments-bybit.json"
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            empty = journal_bytes(lines[:50], instruments, folder)
            sizes = tape_bytes(lines, folder), journal_bytes(lines, instruments, folder) - empty
        daily = " | ".join(f"{size * DAY / span_ns / symbols / 1e6:.0f}" for size in sizes)
        rate = len(lines) * SECOND / span_ns / symbols
        print(f"| {path.name.split('.')[0]} | {symbols} | {span_ns / SECOND:.0f} | {rate:.0f} | {daily} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
