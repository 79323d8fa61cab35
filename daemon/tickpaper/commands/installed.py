"""Commands that packages add by entry point."""

from typing import Any

import typer
from typer.core import TyperGroup

from tickpaper.errors import TickpaperError

GROUP = "tickpaper.commands"
PANEL = "Models"


class WithInstalledCommands(TyperGroup):
    """Loads them only for the list in --help or for a name that it lacks, so its own never wait for them."""

    def list_commands(self, ctx: Any) -> list[str]:
        self._add_installed()
        return super().list_commands(ctx)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            self._add_installed()
        return super().get_command(ctx, cmd_name)

    def _add_installed(self) -> None:
        from importlib.metadata import entry_points

        for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
            if entry.name in self.commands:
                continue
            try:
                command = _as_command(entry.name, entry.load())
            except (Exception, SystemExit) as error:
                command = _broken(entry.name, f"cannot load {entry.value}: {type(error).__name__}: {error}")
            self.add_command(command)


def _as_command(name: str, function: Any, **settings: Any) -> Any:
    app = typer.Typer(add_completion=False)
    app.command(name, rich_help_panel=PANEL, **settings)(function)
    return typer.main.get_command(app)


def _broken(name: str, why: str) -> Any:
    """A stand-in that takes any arguments, and fails with the cause."""

    def fail() -> None:
        """Cannot be loaded. Run it to see why."""
        raise TickpaperError(why)

    any_arguments = {"allow_extra_args": True, "ignore_unknown_options": True}
    return _as_command(name, fail, context_settings=any_arguments, add_help_option=False)
