"""Where the input of a step's tasks comes from, and where their output goes: -i, -o, -e, --label and --pty."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from rmbus.client.attending.printer import own_stream
from rmbus.client.attending.terminal import terminal_size
from rmbus.messages.apps import AppInfo, Attempt, Stream
from rmbus.messages.patterns import fill_pattern, placeholders_in
from rmbus.slurm.errors import Failure, complain
from rmbus.slurm.launch.step_ends import STEP_STOP_NOTICES
from rmbus.slurm.syntax.flag_values import open_mode
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.ids import job_number
from rmbus.slurm.syntax.patterns import native_pattern

_OF_A_NODE = {"node", "node_rank"}
_OF_A_TASK = {"rank", *_OF_A_NODE}
_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")


class Streams:
    """Each flag takes `all`, `none`, a task's number or a file.

    Nodes write the files if each task has its own. Otherwise the output comes here, so that no task empties a file
    that another has written to, and so that it can be labelled.
    """

    def __init__(self, options: Options, folder: str) -> None:
        self._options, self._folder = options, Path(folder)
        self._mode = open_mode(options)
        self.has_terminal = self._wants_terminal()
        self.reader: int | None = None  # The one task that gets the input, if not all do.
        self._input_file: str | None = None  # The pattern, if each task reads its own.
        self.has_input = not self.has_terminal and self._open_input()
        self.stays_on_nodes = False
        self._choices = {"stdout": options.get("output", "all"), "stderr": options.get("error")}
        self._patterns: dict[Stream, str] = {}
        self._names: dict[str, Any] = {}
        self._nodes: dict[str, int] = {}
        self._files: dict[Path, int] = {}
        self._routes: dict[tuple[int, Stream], int] = {}

    def fields(self, job: AppInfo, ranks: int, nodes: int) -> dict[str, Any]:
        """Those of the step. The files whose names are known are opened now, so that a bad one starts nothing."""
        if self.has_terminal:
            return {"pty": asdict(terminal_size())}
        if (self.reader or 0) >= ranks:
            raise Failure(f"--input names task {self.reader}, and the step has {ranks}")
        fields: dict[str, Any] = {"stdin": self.has_input, "input": self._input_file}
        for stream in _STREAMS:
            choice = self._choice(stream)
            if choice.lower() not in ("all", "none") and not (_is_task(choice) and int(choice) < ranks):
                self._patterns[stream] = native_pattern(choice, is_array=job.task is not None, is_step=True)
        own = {"rank"} | (_OF_A_NODE if ranks == nodes else set())
        files_of_tasks = [each for each in self._patterns.values() if own & placeholders_in(each)]
        if len(files_of_tasks) == len(_STREAMS) and "label" not in self._options:
            self.stays_on_nodes = True
            output, error = files_of_tasks
            files = {"output": output, "error": error, "output_mode": self._mode, "stop_notices": STEP_STOP_NOTICES}
            return fields | files
        number = job_number(job.id)
        self._names = {"id": number, "number": job.task_number or number, "task": job.task or 0}
        self._names |= {"name": job.name, "user": job.user}
        for stream, pattern in self._patterns.items():
            if placeholders_in(pattern) <= self._names.keys():
                self._open(Path(fill_pattern(pattern, **self._names)), stream)
        return fields | {"attended": True}

    def note_starts(self, step: int, attempts: list[Attempt]) -> None:
        for each in attempts:
            names = {"rank": each.task, "node": each.node, "step": step}
            names["node_rank"] = self._nodes.setdefault(each.node, len(self._nodes))
            for stream in _STREAMS:
                self._routes[each.task, stream] = self._destination(each.task, stream, self._names | names)

    def route(self, task: int, stream: Stream) -> int:
        return self._routes[task, stream]

    def _choice(self, stream: Stream) -> str:
        return self._choices[stream] or self._choices["stdout"] or "all"

    def _destination(self, task: int, stream: Stream, names: dict[str, Any]) -> int:
        if pattern := self._patterns.get(stream):
            folder = self._folder if _OF_A_TASK & placeholders_in(pattern) else Path()
            return self._open(folder / fill_pattern(pattern, **names), stream)
        choice = self._choice(stream).lower()
        is_shown = choice == "all" or (_is_task(choice) and int(choice) == task)
        return own_stream(task, stream) if is_shown and not self.has_terminal else self._open(Path(os.devnull), stream)

    def _open(self, path: Path, stream: Stream) -> int:
        if path not in self._files:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if self._mode == "truncate" else 0)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._files[path] = os.open(path, flags, 0o666)
            except OSError as error:
                raise Failure(f"Could not open {stream} file: {error.strerror} ({path})") from None
        return self._files[path]

    def _wants_terminal(self) -> bool:
        if "pty" not in self._options:
            return False
        if any(each in self._options for each in ("input", "output", "error")):
            raise Failure("--input, --output and --error are incompatible with --pty")
        if not os.isatty(0):
            complain("srun", "Not using a pseudo-terminal, disregarding --pty option")
        return os.isatty(0)

    def _open_input(self) -> bool:
        choice = self._options.get("input") or "all"
        if choice.lower() == "none":
            return False
        if _is_task(choice):
            self.reader = int(choice)
        elif choice.lower() != "all":
            if placeholders_in(
                pattern := native_pattern(choice, is_array="SLURM_ARRAY_TASK_ID" in os.environ, is_step=True)
            ):
                self._input_file = pattern
                return False
            try:
                os.dup2(os.open(fill_pattern(pattern), os.O_RDONLY), 0)
            except OSError as error:
                raise Failure(f"Could not open stdin file: {error.strerror} ({choice})") from None
        return not os.path.samestat(os.fstat(0), Path(os.devnull).stat())


def _is_task(choice: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", choice))
