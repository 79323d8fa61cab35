"""Reading and forging a state folder's tape, without tickpaper's own readers."""

import json
from decimal import Decimal

import zstandard


def tape_files(rig):
    return sorted((rig.state / "tape").glob("*.tape.zst"))


def read_lines(path):
    """Also of a file whose writer was killed."""
    text = zstandard.ZstdDecompressor().decompressobj().decompress(path.read_bytes())
    return text.split(b"\n")[:-1]


def write_lines(path, lines):
    path.write_bytes(zstandard.compress(b"".join(line + b"\n" for line in lines)))


def records(rig):
    """(receive time, frame or own record) for the whole tape."""
    pairs = (line.split(b" ", 1) for path in tape_files(rig) for line in read_lines(path))
    return [(int(stamp), json.loads(payload)) for stamp, payload in pairs]


def alter_a_traded_price(rig, **wanted):
    """Shave the ask at which the first purchase was filled: one price, in one frame."""
    fill = rig.rows("fills", side="buy", liquidity="taker", **wanted)[0]
    found = None
    for path in tape_files(rig):
        for number, line in enumerate(lines := read_lines(path)):
            stamp, payload = line.split(b" ", 1)
            frame = json.loads(payload)
            if int(stamp) < fill["time_ns"] and frame.get("topic") == f"orderbook.50.{fill['symbol']}":
                for price, size in frame["data"]["a"]:
                    if Decimal(price) == Decimal(fill["price"]) and Decimal(size):
                        found = path, lines, number, price
    path, lines, number, price = found
    head, asks = lines[number].split(b'"a":')
    forged = b'"%b"' % str(Decimal(price) - Decimal("0.001")).encode()
    lines[number] = head + b'"a":' + asks.replace(b'"%b"' % price.encode(), forged, 1)
    write_lines(path, lines)
    return fill
