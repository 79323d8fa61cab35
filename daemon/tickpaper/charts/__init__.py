"""Time charts for the report and the status page: uPlot 1.6.32, unchanged, and our wrapper around it."""

from importlib.resources import files


def script() -> str:
    """A classic script that defines `timeChart`. uPlot's licence goes with every copy."""
    return f"/*\n{_read('uPlot.LICENSE')}\n*/\n{_read('uPlot.iife.min.js')}\n{_read('time_chart.js')}"


def style() -> str:
    return f"{_read('uPlot.min.css')}\n{_read('time_chart.css')}"


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
