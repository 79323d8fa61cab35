"""The result of one check."""

from collections.abc import Iterable

from msgspec import Struct

PROBLEMS_SHOWN = 5
REPORT_IT = "Bybit may have changed: upgrade tickpaper, or report this with the frames from --save"


class Check(Struct, frozen=True):
    name: str
    ok: bool
    detail: str


def judge(name: str, problems: Iterable[str], remedy: str, if_none: str) -> Check:
    found = list(dict.fromkeys(problems))
    if not found:
        return Check(name, True, if_none)
    more = [f"and {len(found) - PROBLEMS_SHOWN} more"] * (len(found) > PROBLEMS_SHOWN)
    return Check(name, False, f"{'; '.join(found[:PROBLEMS_SHOWN] + more)}. {remedy}")
