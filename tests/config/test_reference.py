"""The docs' tables of keys are checked against the code."""

import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from tickpaper import Gate, Strategy
from tickpaper.config import schema
from tickpaper.plugins.loading import installed
from tickpaper.settings import BrokerSettings, Execution, Limits, Sizing, StrategySettings, Universe

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs/config.md").read_text()
SECTIONS = dict(re.findall(r"^## \[(\S+)\]\n(.*?)(?=^## |^\| Kind)", REFERENCE, re.MULTILINE | re.DOTALL))
TABLES = {
    "feed": schema.Feed(),
    "feed.universe": Universe(),
    "metrics": schema.Metrics(),
    "notify": schema.Notify(),
    "log": schema.Log(),
    "storage": schema.Storage(),
    "broker": BrokerSettings(),
    "limits": Limits(),
    "strategies.NAME": StrategySettings(None),
    "strategies.NAME.sizing": Sizing(),
    "strategies.NAME.execution": Execution(),
}


@pytest.mark.parametrize("name", TABLES)
def test_every_key_is_listed_with_its_default(name):
    rows = re.findall(r"^\| `(\w+)` \| (?:`(.+?)` )?\|", SECTIONS[name], re.MULTILINE)
    listed = {key: tomllib.loads(f"x = {default}")["x"] if default else None for key, default in rows}
    defaults = msgspec.json.decode(msgspec.json.encode(TABLES[name]))
    defaults.pop("universe", None)
    derived = ("params", "model_inputs", "is_portfolio")
    for table in (*derived, "sizing", "execution", "limits", "broker", "retrain"):
        defaults.pop(table, None)
    assert listed == {key: None if value == {} else value for key, value in defaults.items()}


@pytest.mark.parametrize(
    "entry", [*installed(Strategy).values(), *installed(Gate).values()], ids=lambda e: e.name
)
def test_every_kinds_own_keys_are_on_its_page(entry):
    (page,) = re.findall(rf"^\|.*`{entry.name}`.*\]\((models/.+?)\) \|$", REFERENCE, re.MULTILINE)
    text = (ROOT / "docs" / page).read_text()
    assert [key for key in entry.load().Params.__struct_fields__ if not re.search(rf"`{key}\b", text)] == []


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]), ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
