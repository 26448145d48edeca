"""Warnings, notes and progress, on standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from cpcli.messages import ConformalWarning, printable

_PATIENCE = 0.7
"""Seconds of work before a progress bar is worth showing."""


def say(kind: str, message: object) -> None:
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)


@contextmanager
def showing_messages(quiet: bool) -> Iterator[None]:
    """Print each distinct warning and note once."""
    seen: set[str] = set()

    def once(kind: str, message: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            say(kind, message)

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            once("note", record.getMessage())

    logger, notes = logging.getLogger("cpcli"), Notes()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(notes)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ConformalWarning)
            warnings.showwarning = lambda message, *_, **__: once("warning", message)
            yield
    finally:
        logger.removeHandler(notes)


@contextmanager
def progress_bar(name: str, rows: int | None) -> Iterator[Callable[[int], None]]:
    """Rows a second, and the time left where the number of rows is known or estimated."""
    started, done = time.monotonic(), 0
    show: Callable[[int, float], None] | None = None
    with ExitStack() as stack:

        def advance(more: int) -> None:
            nonlocal done, show
            done += more
            elapsed = time.monotonic() - started
            if elapsed > _PATIENCE:
                show = show or _start_bar(stack, name, rows)
                show(done, done / elapsed)

        yield advance


def _start_bar(stack: ExitStack, name: str, rows: int | None) -> Callable[[int, float], None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=16),
        TextColumn("{task.completed:,.0f} rows, {task.fields[speed]:,.0f} rows/s"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = stack.enter_context(bar).add_task(printable(name)[-20:], total=rows, speed=0)
    return lambda done, speed: bar.update(task, completed=done, speed=speed)
