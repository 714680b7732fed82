"""Passing a request for output to the node that has it, and its answer back."""

from itertools import count

from rmbus.cluster.apps import App, task_id
from rmbus.cluster.attempts import Row
from rmbus.manager.apps.lookup import require_task
from rmbus.manager.recorder import Recorder
from rmbus.manager.waiting import Ticket, Waiting
from rmbus.messages.apps import LogsReply, ReadLogs
from rmbus.messages.orders import LogChunk, LogOrder
from rmbus.messages.replies import Refused, Reply

_NODE_SECONDS = 5


class LogRelay:
    def __init__(self, recorder: Recorder, waiting: Waiting, term: int) -> None:
        self._recorder = recorder
        self._waiting = waiting
        self._new_token = map(f"logs-{term}-{{}}".format, count()).__next__
        self._asked: dict[str, str] = {}  # The node that each ticket went to.
        self._chunks: dict[str, LogChunk] = {}

    def ask(self, app: App, request: ReadLogs, sender: str | None, ticket: Ticket, now: float) -> None:
        self.ask_node(app.id, _attempt_of(app, request), request, sender, ticket, now)

    def ask_node(
        self, app_id: str, row: Row, request: ReadLogs, sender: str | None, ticket: Ticket, now: float
    ) -> None:
        node, known = row.node, self._recorder.cluster.nodes.get(row.node)
        if known is None:
            raise Refused("not_found", f"the output was on {node}, which has been removed from the cluster")
        if known.lost:
            raise Refused("unavailable", f"the output is on {node}, which is lost")
        token = self._new_token()

        def answer(is_last_chance: bool) -> Reply | None:
            chunk = self._chunks.pop(token, None)
            if chunk is None and not is_last_chance:
                return None
            del self._asked[token]
            if chunk is None:
                return Refused("unavailable", f"the agent on {node} did not answer").reply()
            return LogsReply(
                ok=True,
                message=f"{len(chunk.data)} bytes",
                attempt=row.attempt,
                offset=chunk.offset,
                data=chunk.data,
                complete=chunk.complete,
                cause=chunk.cause,
                file=chunk.file,
                size=chunk.size,
            )

        self._waiting.add(token, sender, ticket, now + request.wait + _NODE_SECONDS, answer)
        self._asked[token] = node
        task = task_id(app_id, row.task, row.attempt)
        order = LogOrder(node, token, task, request.stream, request.offset, request.wait, request.attending)
        order.ran, order.running = row.cause == "exited", not row.cause
        self._recorder.orders.append(order)

    def hear(self, chunk: LogChunk) -> Reply:
        if self._asked.get(chunk.ticket) == chunk.node:
            self._chunks[chunk.ticket] = chunk
            self._waiting.poke_soon(chunk.ticket)
        return Reply(ok=True, message="accepted")


def _attempt_of(app: App, request: ReadLogs) -> Row:
    if app.spec.work.kind == "reservation":
        raise Refused("invalid", f"{app.id} is a reservation, which has no output; the work inside it has its own ids")
    task = app.running.get(request.task)
    if task and request.attempt in (None, task.start.turn.attempt):
        return Row(request.task, task.start.turn.attempt, task.start.node)
    if row := app.attempts.latest(request.task, request.attempt):
        return row
    require_task(app, request.task)
    if request.task >= app.next_index or app.cancelled.get(request.task) == 0:
        raise Refused("not_found", f"task {request.task} of {app.id} has not started")
    raise Refused(
        "not_found", f"that attempt at task {request.task} has not run, or is too old for the head to remember"
    )
