"""The process that makes one report from a journal, and prints its verdicts."""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

import msgspec

from tickpaper.service.verdicts import Finding, Look
from tickpaper.storage.journal import Journal

MAX_MEMORY_BYTES = 2 * 1024**3
NICER_BY = 10  # at the very lowest priority, a busy machine would starve it


def look_at(path: Path) -> Look:
    from tickpaper.report import wording
    from tickpaper.report.build import build_report

    with Journal(path) as journal:
        report = build_report(journal)
    findings = {
        name: Finding(
            found.verdict,
            found.reason,
            wording.forecast(found),
            wording.cautions(found),
            found.net_pnl,
            found.interval.low,
            found.interval.high,
            found.independent_bets,
            found.start_ns,
            found.epochs[-1].verdict if len(found.epochs) > 1 else "",
        )
        for name, found in report.strategies.items()
    }
    return Look(report.end_ns, report.trials, findings)


def _end_with_the_daemon() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    os.nice(NICER_BY)
    with suppress(OSError):  # if memory runs out, Linux is to end this process and not the daemon
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    Thread(target=_end_with_the_daemon, daemon=True).start()
    try:
        look = look_at(Path(sys.argv[1]))
    except MemoryError:
        sys.exit(f"it needs more than {MAX_MEMORY_BYTES >> 30} GiB of memory")
    sys.stdout.buffer.write(msgspec.json.encode(look, enc_hook=float))


if __name__ == "__main__":
    main()
