"""What the chaos run does to a state folder. With each is whether a daemon is running on it."""

import os
import shutil


def _halve(file):
    os.truncate(file, file.stat().st_size // 2)


def _tapes(state):
    """Leaving out one that a kill left empty."""
    return sorted(path for path in state.glob("tape/*") if path.stat().st_size)


def delete_journal(state):
    for file in state.glob("journal.sqlite*"):
        file.unlink()


def delete_wal(state):
    (state / "journal.sqlite-wal").unlink()


def halve_wal(state):
    _halve(state / "journal.sqlite-wal")


def halve_journal(state):
    _halve(state / "journal.sqlite")


def delete_last_tape(state):
    _tapes(state)[-1].unlink()


def halve_last_tape(state):
    _halve(_tapes(state)[-1])


def delete_all_tape(state):
    shutil.rmtree(state / "tape", ignore_errors=True)


def halve_last_checkpoint(state):
    _halve(max(state.glob("checkpoints/*.checkpoint")))


def delete_checkpoints(state):
    shutil.rmtree(state / "checkpoints", ignore_errors=True)


def delete_tape_and_checkpoints(state):
    delete_all_tape(state), delete_checkpoints(state)


def delete_folder(state):
    shutil.rmtree(state, ignore_errors=True)


ENDS_THE_DAEMON = (halve_journal,)
LEAVES_THE_TAPE_WHOLE = [
    *(
        (damage, False)
        for damage in (delete_journal, delete_wal, halve_wal, halve_journal, halve_last_checkpoint)
    ),
    *((damage, True) for damage in (delete_journal, delete_wal, halve_journal)),
]
LOSES_TAPE = [
    *((damage, False) for damage in (delete_last_tape, halve_last_tape, delete_checkpoints)),
    (delete_tape_and_checkpoints, False),
    *((damage, True) for damage in (delete_last_tape, halve_last_tape, delete_all_tape, delete_checkpoints)),
    (delete_folder, True),
]
