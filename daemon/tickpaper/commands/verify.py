"""`verify`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickpaper.commands.options import Jobs, Scheduler, StateDir, read_moment
from tickpaper.commands.terminal import progress_bar, say
from tickpaper.units import NEVER, nanoseconds

if TYPE_CHECKING:
    from tickpaper.replay.stretch import Proof, Stretch

WORTH_WORKERS_BYTES = 20_000_000  # a smaller tape is proved by the time that they have started


def verify(
    state_dir: StateDir,
    since_upgrade: Annotated[
        bool, Option("--since-upgrade", help="Prove only what this version made.")
    ] = False,
    since: Annotated[
        str | None, Option(metavar="TIME", help="From this date, time or age, such as 7d.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this one.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Replay a run's tape, and prove that every signal, order and fill is the same."""
    from tickpaper.replay.verify import DiffersError, one_by_one, verify
    from tickpaper.storage.folder import StateFolder
    from tickpaper.workers import choose_workers

    pool = choose_workers(jobs, scheduler, say)

    def run_all(stretches: "list[Stretch]") -> "Iterator[Proof]":
        is_large = len(stretches) > 1 and sum(each.size_bytes for each in stretches) > WORTH_WORKERS_BYTES
        if jobs == 1 or not (jobs or scheduler or is_large):
            yield from one_by_one(stretches)
            return
        with pool as workers:
            for future in [workers.submit(stretch) for stretch in stretches]:
                yield future.result()

    folder, span = StateFolder(state_dir), (_time_ns(since, "--since", 0), _time_ns(until, "--until", NEVER))
    try:
        with progress_bar("Verifying", sum(file.stat().st_size for file in folder.tape.glob("*"))) as advance:
            proof = verify(folder, since_upgrade, advance, span, run_all)
    except DiffersError as error:
        _print_strategies(error.proof)
        raise
    counts = ", ".join(f"{proof.rows[table]:,} {table}" for table in ("signals", "orders", "fills"))
    start = f", from the checkpoint at record {proof.first_record:,}" if proof.first_record else ""
    print(f"Verified: {proof.records:,} records give the same {counts} and ledger{start}.")
    if proof.lost_until:
        print(f"Not proved: the first {proof.lost_until:,} records, since files that they need were lost.")
    _print_strategies(proof)


def _time_ns(text: str | None, option: str, otherwise: int) -> int:
    return nanoseconds(read_moment(text, option, datetime.now(UTC)).timestamp()) if text else otherwise


def _print_strategies(proof: "Proof") -> None:
    for name in sorted(proof.strategies):
        finding = "proved" if name in proof.proved else "differs" if name in proof.differing else "not proved"
        print(f"  {name}: {finding}")


COMMANDS = {"Study": [verify]}
