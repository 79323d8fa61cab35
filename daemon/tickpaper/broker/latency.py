"""How long a request takes to reach the exchange."""

from hashlib import blake2b

from tickpaper.settings import BrokerSettings
from tickpaper.units import MILLISECOND


def delay_ns(settings: BrokerSettings, symbol: str, now_ns: int) -> int:
    """The fixed latency plus up to `jitter_ms`.

    The jitter is a hash of the seed, symbol and time, so there is no generator to save or to share.
    """
    delay_ms = settings.latency_ms
    if settings.jitter_ms:
        digest = blake2b(f"{settings.seed} {symbol} {now_ns}".encode(), digest_size=8).digest()
        delay_ms += settings.jitter_ms * int.from_bytes(digest) / 2**64
    return round(delay_ms * MILLISECOND)
