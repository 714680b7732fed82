"""The agent's line to its supervisor."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import structlog
from msgspec.structs import replace

from rmbus.agent.supervisor.channel import Status, Terms, decode_status, encode_line, socket_path
from rmbus.messages import node_variables
from rmbus.messages.orders import OWN_PROCESS, Order, TaskReport

log = structlog.get_logger()

_LONGEST_LINE = 2**26
_START_SECONDS = 20
_PARTING_SECONDS = 10
_PULSES_MISSED = 3


class Runner:
    def __init__(self, state_dir: Path, terms: Terms, on_news: Callable[[], object], *, may_start: bool) -> None:
        self.status: Status | None = None
        self._state_dir = state_dir
        self._terms = terms
        self._on_news = on_news
        self._may_start = may_start
        self._writer: asyncio.StreamWriter | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._newest: Order | None = None
        self._passed: Order | None = None  # The last order that was written to the supervisor.
        self._is_taking_orders = True
        self._heard_at = 0.0
        self._heard = asyncio.Event()

    @property
    def is_silent(self) -> bool:
        pulse = self.status.pulse if self.status else 0
        return pulse > 0 and time.monotonic() - self._heard_at > _PULSES_MISSED * pulse

    @property
    def cannot_name_gpus(self) -> bool:
        is_old = self.status is not None and OWN_PROCESS not in self.status.features
        return is_old and not all(name.isdecimal() for name in self._terms.gpus)

    def is_live(self, task_id: str) -> bool:
        """Whether the task may still write. One that has been ordered may not have started yet."""
        report = self._report_of(task_id)
        return report.cause is None if report else self._is_ordered(task_id)

    def knows(self, task_id: str) -> bool:
        return self._report_of(task_id) is not None or self._is_ordered(task_id)

    def _report_of(self, task_id: str) -> TaskReport | None:
        return next((each for each in self.status.tasks if each.id == task_id), None) if self.status else None

    def _is_ordered(self, task_id: str) -> bool:
        return self._newest is not None and any(each.id == task_id for each in self._newest.tasks)

    def live_tasks(self) -> set[str]:
        """All for which `is_live` holds."""
        reports = self.status.tasks if self.status else ()
        ordered = {each.id for each in self._newest.tasks} if self._newest else set()
        return (ordered | {each.id for each in reports}) - {each.id for each in reports if each.cause}

    def obey(self, order: Order) -> None:
        """Each order is whole, so a supervisor that doesn't read needs only the newest kept for it."""
        if self._newest is None or order.run != self._newest.run or _stamp(order) > _stamp(self._newest):
            self._newest = order
            self._pass_on()

    async def stop_taking_orders(self) -> None:
        """Returns once `status` lists every task that the supervisor was given."""
        self._is_taking_orders = False
        while not self._has_obeyed():
            self._heard.clear()
            await self._heard.wait()

    async def keep_in_touch(self) -> None:
        """Starts a supervisor whenever there is none, if it may. Raises OSError if one won't start."""
        while True:
            reader, writer = await self._connect()
            self._writer = writer
            try:
                writer.write(encode_line(self._terms))
                while (line := await reader.readline()).endswith(b"\n"):
                    before, self.status = self.status, decode_status(line)
                    if self.status.urgent or before is None or before.foreign != self.status.foreign or self.is_silent:
                        self._on_news()
                    self._heard_at = time.monotonic()
                    self._heard.set()
                    self._pass_on()
            except ConnectionError:
                pass
            finally:
                self.status = self._writer = self._passed = None
                writer.close()
            log.warning("the supervisor has gone; its tasks will be requeued")

    async def wait_for_exit(self) -> None:
        if self._child and self._terms.bound:
            await asyncio.to_thread(self._child.wait, _PARTING_SECONDS)

    def _pass_on(self) -> None:
        writer, order = self._writer, self._newest
        is_due = self._is_taking_orders and order is not self._passed
        if is_due and order and writer and self.status and not writer.transport.get_write_buffer_size():
            writer.write(encode_line(order if OWN_PROCESS in self.status.features else self._with_gpu_numbers(order)))
            self._passed = order

    def _with_gpu_numbers(self, order: Order) -> Order:
        """The first release's supervisor ignores `Terms.gpus`, and takes an order's numbers for the machine's."""
        if self.cannot_name_gpus:
            return order
        numbers = dict(enumerate(map(int, self._terms.gpus)))
        tasks = [replace(task, gpus=[numbers.get(gpu, gpu) for gpu in task.gpus]) for task in order.tasks]
        return replace(order, tasks=tasks)

    def _has_obeyed(self) -> bool:
        status, order = self.status, self._passed
        if status is None or self.is_silent:
            return False
        return order is None or order.run != status.run or status.obeyed >= _stamp(order)

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        for attempt in range(_START_SECONDS * 20):
            try:
                with socket_path(self._state_dir) as path:
                    return await asyncio.open_unix_connection(path, limit=_LONGEST_LINE)
            except (FileNotFoundError, ConnectionRefusedError):
                if self._may_start and attempt % 20 == 0 and (self._child is None or self._child.poll() is not None):
                    self._start_supervisor()
            await asyncio.sleep(0.05)
        if not self._may_start:
            raise OSError(f"no supervisor has run from {self._state_dir} for {_START_SECONDS} s; start its service")
        raise OSError(f"the supervisor did not start; see {self._state_dir / 'supervisor.log'}")

    def _start_supervisor(self) -> None:
        """It gets only the node's own variables, so it has no broker credentials to pass on."""
        command = [sys.executable, "-m", "rmbus.agent.supervisor", str(self._state_dir)]
        with (self._state_dir / "supervisor.log").open("ab") as output:
            self._child = subprocess.Popen(
                command,
                cwd=Path(__file__).parents[2],
                env={"LANG": "C.UTF-8"}
                | {name: os.environ[name] for name in node_variables.NAMES if name in os.environ},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )


def _stamp(order: Order) -> tuple[int, int]:
    return order.term, order.seq
