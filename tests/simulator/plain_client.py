"""A Bybit client written as plainly as possible, sharing no code with the simulator or the daemon."""

import asyncio
import contextlib
import json
from decimal import Decimal

from pybit.unified_trading import HTTP
from websockets.asyncio.client import connect

TIMEOUT_S = 10
BOOK, TRADES, TICKERS = "orderbook.50.BTCUSDT", "publicTrade.BTCUSDT", "tickers.BTCUSDT"


class PlainBook:
    """Fails on a gap in `u` and on the removal of a level it does not hold."""

    def __init__(self, number=Decimal):
        self.number = number
        self.bids, self.asks, self.u = {}, {}, None

    def apply(self, message):
        data = message["data"]
        if message["type"] == "snapshot":
            self.bids, self.asks = {}, {}
        else:
            assert data["u"] == self.u + 1
        self.u = data["u"]
        for side, levels in ((self.bids, data["b"]), (self.asks, data["a"])):
            for price, size in levels:
                if float(size):
                    side[self.number(price)] = self.number(size)
                else:
                    del side[self.number(price)]
        return self

    @property
    def mid(self):
        return (max(self.bids) + min(self.asks)) / 2

    @property
    def crossed(self):
        return max(self.bids) >= min(self.asks)

    @property
    def state(self):
        return self.u, self.bids, self.asks


class PlainClient:
    def __init__(self, socket):
        self.socket = socket

    async def next(self, wanted=lambda message: True):
        async with asyncio.timeout(TIMEOUT_S):
            while not wanted(message := json.loads(await self.socket.recv())):
                pass
        return message

    async def take(self, count, topic=None):
        return [await self.next(lambda m: topic in (None, m.get("topic"))) for _ in range(count)]

    async def request(self, op, *args, req_id="1"):
        """Send a request and return its ack, discarding what arrives first."""
        await self.socket.send(json.dumps({"req_id": req_id, "op": op, "args": args}))
        return await self.next(lambda message: "op" in message)

    async def resubscribe(self, topic):
        assert (await self.request("unsubscribe", topic))["success"]
        assert (await self.request("subscribe", topic))["success"]


def open_socket(exchange, **options):
    return connect(exchange.ws_url, proxy=None, close_timeout=0.05, **options)


@contextlib.asynccontextmanager
async def subscribed(exchange, *topics, **options):
    async with open_socket(exchange, **options) as socket:
        client = PlainClient(socket)
        if topics:
            assert (await client.request("subscribe", *topics))["success"]
        yield client


async def until(condition):
    async with asyncio.timeout(TIMEOUT_S):
        while True:
            if condition():
                return
            await asyncio.sleep(0.002)


def pybit_for(exchange):
    http = HTTP(max_retries=1, retry_codes={-999})
    http.endpoint = exchange.rest_url
    http.client.trust_env = False
    return http
