"""Long tapes from short ones."""

import re

from isal import igzip

REAL_TAPE = "tapes/binance-btcusdt-2024-08-08.tape.gz"
INSTRUMENTS = "tapes/instruments-other-venues.json"
BYBIT_INSTRUMENTS = "tapes/instruments-bybit.json"
# The millisecond part of each receive time, exchange stamp and trade id.
_SHIFTED = re.compile(rb'(?:^|(?<="ts":)|(?<="T":)|(?<="cts":))(\d{13})|(?<="i":")(\d+)', re.MULTILINE)


def loop_tape(source, output, frames):
    """Repeats a tape, each round later than the last, until it has `frames`. Returns how many it has."""
    with igzip.open(source) as file:
        text = file.read()
    numbers = [int(found[0]) for found in _SHIFTED.finditer(text)]
    template = _SHIFTED.sub(b"%d", text.replace(b"%", b"%%"))
    length_ms = int(text.splitlines()[-1][:13]) - int(text[:13]) + 20
    rounds = -(-frames // text.count(b"\n"))
    with igzip.open(output, "wb") as file:
        for turn in range(rounds):
            file.write(template % tuple(number + turn * length_ms for number in numbers))
    return rounds * text.count(b"\n")
