"""Which `Host` headers are answered.

A web page elsewhere can point its own name at this machine, and then read from it as from its own server.
That takes a name in the public DNS, so addresses and private names are safe.
"""

import ipaddress
import re
import socket

from tickpaper.config.schema import Metrics

PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa")

_HOST = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[\w.-]*))(?::\d*)?", re.ASCII)


def is_ours(header: str, metrics: Metrics) -> bool:
    """An empty header passes, since no browser sends one."""
    if not (host := _HOST.fullmatch(header)):
        return False
    if host["address"]:
        return _is_address(host["address"])
    name = _normal(host["name"])
    known = map(_normal, (metrics.address[0], socket.gethostname(), *metrics.allowed_hosts))
    return "." not in name or name.endswith(PRIVATE_ENDINGS) or _is_address(name) or name in known


def _normal(name: str) -> str:
    return name.lower().removesuffix(".")


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
