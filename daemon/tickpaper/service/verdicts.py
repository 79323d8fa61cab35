"""The latest verdicts, and when one has stood for long enough to be believed."""

from msgspec import Struct, structs

from tickpaper.units import DAY, MINUTE

UNDECIDED = "too_little_data"
HOLD_SHARE = 0.1  # of the strategy's life
MIN_HOLD_NS = MINUTE
MAX_HOLD_NS = DAY


class Finding(Struct, frozen=True):
    """What `tickpaper report` says of one strategy's whole life."""

    verdict: str
    reason: str
    outlook: str
    cautions: list[str]
    net_pnl: float
    low: float
    high: float
    bets: float
    start_ns: int
    latest_epoch: str = ""  # that epoch's own verdict, if there are several


class Look(Struct, frozen=True):
    time_ns: int
    trials: int
    findings: dict[str, Finding]


class Standing(Struct, frozen=True):
    finding: Finding
    since_ns: int  # every look from then on gave this verdict
    confirmed: str  # the latest verdict that held for long enough


class Sheet(Struct, frozen=True):
    time_ns: int = 0
    trials: int = 1
    strategies: dict[str, Standing] = {}
    problem: str = ""  # why the latest look failed

    def after(self, look: Look) -> "Sheet":
        strategies = {
            name: _standing(self.strategies.get(name), finding, look.time_ns)
            for name, finding in look.findings.items()
        }
        return Sheet(look.time_ns, look.trials, strategies)


def _standing(before: Standing | None, finding: Finding, now_ns: int) -> Standing:
    """An interval that has just cleared zero crosses it again and again, so a change must hold first."""
    if before is None or before.finding.start_ns != finding.start_ns:
        return Standing(finding, now_ns, UNDECIDED)
    if before.finding.verdict != finding.verdict:
        return Standing(finding, now_ns, before.confirmed)
    hold_ns = min(max(HOLD_SHARE * (before.since_ns - finding.start_ns), MIN_HOLD_NS), MAX_HOLD_NS)
    held = now_ns - before.since_ns >= hold_ns
    return structs.replace(before, finding=finding, confirmed=finding.verdict if held else before.confirmed)
