"""A progress bar on standard error, with an estimate of the time left."""

import time
from typing import Any

QUIET_SECONDS = 0.7
"""Runs shorter than this show nothing."""


class ProgressBar:
    """One line that follows the current activity. It appears only on a terminal or in a notebook."""

    def __init__(self, enabled: bool) -> None:
        self._due = time.monotonic() + QUIET_SECONDS if enabled else float("inf")
        self._display: Any = None
        self._activity = ""

    def update(self, activity: str, done: int = 0, total: float | None = None, unit: str = "toys") -> None:
        """Show that ``done`` units of about ``total`` have been run."""
        if time.monotonic() < self._due:
            return
        if self._display is None:
            self._display = _new_display()
        if activity != self._activity:
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(activity, total=total, completed=done, toys="")
            self._activity = activity
        toys = f"{done:,} {unit}" if done else ""
        self._display.update(self._display.task_ids[0], completed=done, total=total, toys=toys)

    def close(self) -> None:
        """Take the bar away."""
        if self._display is not None:
            self._display.stop()
            self._display, self._activity = None, ""


def _new_display() -> Any:
    from rich import console, progress

    screen = console.Console(stderr=True)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[toys]}"),
        progress.TimeRemainingColumn(),
        console=screen,
        transient=True,
        redirect_stdout=False,
        disable=not (screen.is_terminal or screen.is_jupyter),
    )
    display.start()
    return display
