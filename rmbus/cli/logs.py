"""Log lines: readable on a terminal, JSON otherwise."""

import logging
import sys
from typing import TextIO, cast

import structlog


class LogFile:
    """Standard error, but a line that can't be written is dropped. A full disk must not stop a head or an agent."""

    def __init__(self) -> None:
        self._stream = sys.stderr
        self._problem: str | None = None

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
            self._problem = None
        except OSError as error:
            self._problem = f"it can't write its log: {error.strerror}"

    def flush(self) -> None:
        """Every write is flushed."""

    def problem(self) -> str | None:
        """Tries again to write what is held up, so that this clears even if nothing more is logged."""
        if self._problem:
            self.write("")
        return self._problem


def configure_logs(level: int = logging.INFO) -> LogFile:
    file = LogFile()
    rendering: list[structlog.typing.Processor] = [
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    if sys.stderr.isatty():
        # The default would print each frame's variables, passwords among them, and users' text as it came.
        rendering = [
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback, repr_native_str=True)
        ]
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso"), *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, file)),
    )
    return file
