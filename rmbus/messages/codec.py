"""Bytes to messages and back, in JSON or MessagePack."""

from contextlib import suppress
from typing import Any, NamedTuple, get_args

import msgspec

from rmbus.messages import apps, history, masters, names, queued, replies, requests, yarn
from rmbus.messages.fields import Message, Name
from rmbus.messages.orders import LogChunk
from rmbus.messages.replies import Refused, RefusedEntry
from rmbus.messages.reports import MAX_WORK, NodeMetrics, OrchestratorState, WorkReport
from rmbus.messages.task_calls import TaskCall

JSON = "application/json"
MSGPACK = "application/msgpack"
_MSGPACK_TYPES = {MSGPACK, "application/x-msgpack", "application/vnd.msgpack"}

MIB = 2**20
MAX_BYTES = {names.ADMIN: MIB, names.APPS: MIB, names.AGENTS: MIB, names.ORCHESTRATOR: 16 * MIB}
_LONGEST_COMPLAINT = 400
_HEARTBEAT_START = b'{"type":"node_metrics",'
_decode_heartbeat = msgspec.json.Decoder(NodeMetrics).decode


def type_name(kind: type[Message]) -> str:
    return str(kind.__struct_config__.tag)


def _by_name(*kinds: type[Message]) -> dict[str, type[Message]]:
    return {type_name(kind): kind for kind in kinds}


ACCEPTED = {
    names.AGENTS: _by_name(NodeMetrics, LogChunk),
    names.ORCHESTRATOR: _by_name(OrchestratorState),
    names.ADMIN: _by_name(*requests.Command.__subclasses__(), *requests.Query.__subclasses__()),
    names.APPS: _by_name(
        *apps.AppChange.__subclasses__(),
        *masters.MasterCall.__subclasses__(),
        apps.QueryApp,
        apps.QueryApps,
        apps.QueryAttempts,
        apps.ReadScript,
        apps.ReadLogs,
        apps.OpenChannel,
        apps.QueryRoom,
        apps.QueryRules,
        TaskCall,
        *history.HistoryQuery.__subclasses__(),
        *yarn.YarnQuery.__subclasses__(),
    ),
}
QUEUE_OF = {kind: queue for queue, kinds in ACCEPTED.items() for kind in kinds.values()}
AnyReply = (
    replies.AdminReply
    | apps.SubmitReply
    | apps.AppReply
    | apps.AppsReply
    | apps.AttemptsReply
    | apps.ScriptReply
    | apps.LogsReply
    | apps.ChannelReply
    | apps.RoomReply
    | apps.RulesReply
    | apps.NewAppReply
    | queued.SelectedReply
    | apps.RerunReply
    | history.HistoryReply
    | history.UsageReply
    | masters.RegisterReply
    | masters.AllocateReply
    | yarn.YarnReply
)
_REPLIES: dict[str, type[replies.Reply]] = {type_name(kind): kind for kind in get_args(AnyReply)}


class _Tagged(msgspec.Struct):
    type: str


class Decoded(NamedTuple):
    message: Message
    unreadable_work: tuple[RefusedEntry, ...] = ()
    task: str | None = None  # It came inside a `task_call` for this task.


def encoding_of(content_type: str | None) -> str:
    return MSGPACK if (content_type or "").partition(";")[0].strip().lower() in _MSGPACK_TYPES else JSON


def encode(message: Message, encoding: str = JSON) -> bytes:
    if encoding == MSGPACK:
        # Times stay RFC 3339 text, as in JSON.
        return msgspec.msgpack.encode(msgspec.to_builtins(message))
    return msgspec.json.encode(message)


def decode_reply(body: bytes) -> replies.Reply:
    """Looks at the type first, since preparing a decoder for every kind of reply would slow each command's start."""
    name = msgspec.json.decode(body, type=_Tagged).type
    if name not in _REPLIES:
        raise msgspec.ValidationError(f"Unknown type of reply {name[:80]!r}")
    return msgspec.json.decode(body, type=_REPLIES[name])


def decode(queue: str, body: bytes, encoding: str = JSON) -> Decoded:
    """Read a message that arrived on an input queue, or raise Refused."""
    if len(body) > MAX_BYTES[queue]:
        raise Refused("too_large", f"the body has {len(body)} bytes; {queue} takes at most {MAX_BYTES[queue]}")
    if queue == names.AGENTS and encoding == JSON and body.startswith(_HEARTBEAT_START):
        # Most messages are an agent's heartbeats. A bad one goes the long way, which words the refusal.
        with suppress(ValueError, RecursionError):
            return Decoded(_decode_heartbeat(body))
    return _convert(queue, _parse(body, encoding))


def _convert(queue: str, fields: dict[str, Any]) -> Decoded:
    kind = _kind(queue, fields)
    try:
        if kind is TaskCall:
            return _inside(msgspec.convert(fields, TaskCall))
        if kind is OrchestratorState:
            return _orchestrator_state(fields)
        if kind is requests.Explain and isinstance(fields.get("work"), dict):
            _refuse_unknown_work_fields(fields["work"])
        return Decoded(msgspec.convert(fields, kind))
    except msgspec.ValidationError as error:
        raise Refused("invalid", f"{fields['type']}: {_brief(error)}") from None


def _inside(call: TaskCall) -> Decoded:
    name = call.request.get("type")
    if not isinstance(name, str) or name == type_name(TaskCall):
        raise Refused("invalid", "task_call: `request` must be another request, with its `type`")
    queue = names.ADMIN if name in ACCEPTED[names.ADMIN] else names.APPS
    return _convert(queue, call.request)._replace(task=call.task)


def _parse(body: bytes, encoding: str) -> dict[str, Any]:
    try:
        fields = msgspec.msgpack.decode(body) if encoding == MSGPACK else msgspec.json.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise Refused("invalid", "the body is nested too deeply") from None
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        raise Refused("invalid", f"the body is not valid {encoding}: {_brief(error)}") from None
    if not isinstance(fields, dict) or not isinstance(fields.get("type"), str):
        raise Refused("invalid", "the body must be an object with a `type`, which is a string")
    return fields


def _kind(queue: str, fields: dict[str, Any]) -> type[Message]:
    name = fields["type"]
    if name in ACCEPTED[queue]:
        return ACCEPTED[queue][name]
    elsewhere = [other for other, kinds in ACCEPTED.items() if name in kinds]
    hint = f"send it to {elsewhere[0]}" if elsewhere else f"it takes {', '.join(ACCEPTED[queue])}"
    raise Refused("unrecognized", f"{queue} does not take {name[:80]!r}; {hint}")


def _orchestrator_state(fields: dict[str, Any]) -> Decoded:
    """Read each work entry alone, so that a bad one doesn't take the others with it."""
    entries = fields.get("work")
    if not isinstance(entries, list):
        return Decoded(msgspec.convert(fields, OrchestratorState))
    if len(entries) > MAX_WORK:
        raise Refused("too_large", f"the report lists {len(entries)} pieces of work; the most is {MAX_WORK}")
    report = msgspec.convert(fields | {"work": []}, OrchestratorState)
    report.work, unreadable = [], []
    for index, entry in enumerate(entries):
        try:
            report.work.append(msgspec.convert(entry, WorkReport))
        except msgspec.ValidationError as error:
            unreadable.append(RefusedEntry(_id_of(entry), f"work[{index}]: {_brief(error)}"))
    return Decoded(report, tuple(unreadable))


def _id_of(entry: Any) -> str | None:
    try:
        return str(msgspec.convert(entry["id"], Name))
    except (msgspec.ValidationError, KeyError, TypeError):
        return None


def _refuse_unknown_work_fields(work: dict[str, Any]) -> None:
    for name in work.keys() - set(WorkReport.__struct_encode_fields__):
        raise msgspec.ValidationError(f"Object contains unknown field `{name}` - at `$.work`")


def _brief(error: Exception) -> str:
    return str(error)[:_LONGEST_COMPLAINT]
