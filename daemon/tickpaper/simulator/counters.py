"""What clients have done so far, for tests to wait on. Safe to read from any thread."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Counters:
    connection_attempts: int = 0  # WebSocket handshakes, refused ones included
    open_connections: int = 0  # half-open ones excluded
    pings: int = 0
    subscriptions: Counter[str] = field(default_factory=Counter)  # accepted so far, by topic
    rejected_subscriptions: Counter[str] = field(default_factory=Counter)  # by the topic at fault
    rest_calls: Counter[str] = field(default_factory=Counter)  # by endpoint, such as "instruments-info"
    archive_bytes: int = 0  # sent so far
