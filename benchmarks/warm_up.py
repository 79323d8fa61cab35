"""How long the daemon takes to warm up many symbols: python benchmarks/warm_up.py [SYMBOLS] [ROUND_TRIP_MS]

It runs from the daemon's launch until each symbol of a universe has a tradable book and 128 hourly bars. The
simulator's market runs slowly, so that it leaves the processor to the daemon. A relay delays each REST call.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import zstandard

from tickpaper.simulator import GeneratedMarket, SimulatedExchange

WARM_UP = 128
PATIENCE_S = 300
STRATEGY = f"""
import tickpaper

class Idle(tickpaper.Strategy):
    bars = tickpaper.BarNeed("1h", {WARM_UP})
"""
CONFIG = """
[feed]
ws_url = "{ws_url}"
rest_url = "http://127.0.0.1:{rest_port}"
stale_after_s = 600
universe = {{top = {count}}}
[metrics]
listen = "127.0.0.1:0"
[strategies.idle]
kind = "idle.py:Idle"
"""


async def start_relay(port, delay_s):
    async def relay(reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        await asyncio.sleep(delay_s)
        replies, upstream = await asyncio.open_connection("127.0.0.1", port)
        upstream.write(request)
        writer.write(await replies.read())
        upstream.close()
        writer.close()

    return await asyncio.start_server(relay, "127.0.0.1", 0)


def progress(folder):
    """By the tape: whether the universe is chosen, and how many symbols have both a book and their bars."""
    ranked, books, bars = False, set(), set()
    for path in folder.glob("state/tape/*.tape.zst"):
        text = zstandard.ZstdDecompressor().decompressobj().decompress(path.read_bytes())
        for line in text.split(b"\n")[:-1]:
            if b'{"tickpaper":' in line or b'"snapshot"' in line:
                record = json.loads(line.partition(b" ")[2])
                ranked |= record.get("tickpaper") == "ranking"
                if record.get("topic", "").startswith("orderbook"):
                    books.add(record["data"]["s"])
                elif record.get("tickpaper") == "bars":
                    assert len(record["columns"]["close"]) * 3 // 4 >= 8 * WARM_UP
                    bars.add(record["symbol"])
    return ranked, len(books & bars)


async def measure(folder, count, round_trip_ms):
    market = GeneratedMarket([f"C{number}USDT" for number in range(count)])
    async with SimulatedExchange(market, speed=0.01) as exchange:
        relay = await start_relay(exchange.port, round_trip_ms / 1000)
        rest_port = relay.sockets[0].getsockname()[1]
        (folder / "idle.py").write_text(STRATEGY)
        (folder / "config.toml").write_text(
            CONFIG.format(ws_url=exchange.ws_url, rest_port=rest_port, count=count)
        )
        command = [sys.executable, "-m", "tickpaper", "run"]
        daemon = await asyncio.create_subprocess_exec(*command, cwd=folder, stderr=subprocess.DEVNULL)
        began, ranked_s, warm = time.monotonic(), None, 0
        try:
            while warm < count:
                await asyncio.sleep(0.5)
                ranked, warm = await asyncio.to_thread(progress, folder)
                elapsed_s = time.monotonic() - began
                ranked_s = ranked_s or (elapsed_s if ranked else None)
                if daemon.returncode is not None or elapsed_s > PATIENCE_S:
                    sys.exit(f"only {warm} of {count} symbols were warm after {elapsed_s:.0f} s")
        finally:
            if daemon.returncode is None:
                daemon.terminate()
            await daemon.wait()
            relay.close()
        calls = exchange.counters.rest_calls.total()
    print("| Symbols | REST round trip, ms | Chosen after, s | Warm after, s | REST calls |")
    print("|---|---|---|---|---|")
    print(f"| {count} | {round_trip_ms} | {ranked_s:.1f} | {elapsed_s:.1f} | {calls} |")


if __name__ == "__main__":
    given = [int(argument) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), *given, *(300, 100)[len(given) :]))
