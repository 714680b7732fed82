"""Generates `schemas/` from the structs: `make schemas`."""

import json
import sys
from pathlib import Path
from typing import Any, get_args

import msgspec

from rmbus.config import schema as config
from rmbus.messages import names
from rmbus.messages.channels import Frame, NodeFrame, Pieces, Read, ReturnFrame
from rmbus.messages.codec import ACCEPTED, AnyReply, type_name
from rmbus.messages.events import State, SystemEvent
from rmbus.messages.fields import Message
from rmbus.messages.history import Records
from rmbus.messages.orders import LogOrder, Order
from rmbus.messages.sessions import Attend, Fed, Feed, Shown
from rmbus.version import VERSION
from rmbus.web.openapi import openapi

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_WRITTEN_VALUES: dict[type, dict[str, Any]] = {
    config.Duration: {"type": "string", "description": 'A duration, such as "5s" or "1h30m".'},
    config.Size: {"type": "string", "description": 'A size, such as "256MB" or "16GB".'},
    config.Limit: {"type": "object", "additionalProperties": {"type": ["string", "number"]}},
}
_OUTPUTS: dict[str, type[Message]] = {names.STATE: State, names.SYSTEM: SystemEvent, names.HISTORY: Records}
_OF_CHANNELS = (Frame, NodeFrame, ReturnFrame, Read, Pieces, Feed, Fed, Attend, Shown)


def generate() -> dict[str, str]:
    """Each file's name and text."""
    inputs = [kind for kinds in ACCEPTED.values() for kind in kinds.values()]
    messages = {type_name(kind): kind for kind in (*inputs, *get_args(AnyReply), *_OUTPUTS.values(), Order, LogOrder)}
    documents = {f"{name}.schema.json": _schema(kind) for name, kind in messages.items()}
    documents |= {f"{type_name(kind)}.schema.json": _schema(kind) for kind in _OF_CHANNELS}
    documents["config.schema.json"] = _schema(_as_written(config.ConfigFile))
    documents["asyncapi.json"] = _asyncapi(messages)
    documents["openapi.json"] = openapi()
    return {name: json.dumps(document, indent=1) + "\n" for name, document in documents.items()}


def _schema(kind: type) -> dict[str, Any]:
    return {"$schema": _DIALECT, **msgspec.json.schema(kind, schema_hook=_WRITTEN_VALUES.__getitem__)}


def _as_written(table: type[msgspec.Struct]) -> type:
    """The same table, with each default as a file would give it."""
    fields: list[Any] = []
    for field in msgspec.structs.fields(table):
        kind, default = field.type, field.default
        if isinstance(default, config.Table):
            kind, default = _as_written(type(default)), msgspec.UNSET
        elif isinstance(default, config.Duration | config.Size):
            default = f"{default:g}{'s' if isinstance(default, config.Duration) else 'MB'}"
        elif default is msgspec.NODEFAULT:
            default = field.default_factory()
        fields.append((field.name, kind, default))
    return msgspec.defstruct(table.__name__, fields, forbid_unknown_fields=True, namespace={"__doc__": table.__doc__})


def _asyncapi(messages: dict[str, type[Message]]) -> dict[str, Any]:
    payloads, definitions = msgspec.json.schema_components(
        list(messages.values()), ref_template="#/components/schemas/{name}"
    )
    channels: dict[str, Any] = {"replies": _channel(None, [type_name(kind) for kind in get_args(AnyReply)])}
    channels["replies"]["description"] = "The queue that the request's `reply_to` names."
    operations: dict[str, Any] = {}
    for queue, kinds in ACCEPTED.items():
        if kinds:
            channels[queue] = _channel(queue, list(kinds))
            exchange = {"name": names.INPUT_EXCHANGE, "type": "topic", "durable": True}
            channels[queue]["bindings"] = {"amqp": {"is": "routingKey", "exchange": exchange}}
            reply = {"channel": {"$ref": "#/channels/replies"}}
            operations[queue] = {"action": "receive", "channel": {"$ref": f"#/channels/{queue}"}, "reply": reply}
    for stream, kind in _OUTPUTS.items():
        channels[stream] = _channel(stream, [type_name(kind)])
        channels[stream]["bindings"] = {"amqp": {"is": "queue", "queue": {"name": stream, "durable": True}}}
        operations[stream] = {"action": "send", "channel": {"$ref": f"#/channels/{stream}"}}
    channels[names.ORDERS_EXCHANGE] = _channel(names.ORDERS_EXCHANGE, [type_name(Order), type_name(LogOrder)])
    channels[names.ORDERS_EXCHANGE]["description"] = "A topic exchange. The routing key is the node's name."
    operations[names.ORDERS_EXCHANGE] = {"action": "send", "channel": {"$ref": f"#/channels/{names.ORDERS_EXCHANGE}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "rmbus", "version": VERSION, "description": "What the master receives and sends."},
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {
            "messages": {
                name: {"name": name, "payload": payload} for name, payload in zip(messages, payloads, strict=True)
            },
            "schemas": definitions,
        },
    }


def _channel(address: str | None, messages: list[str]) -> dict[str, Any]:
    return {"address": address, "messages": {name: {"$ref": f"#/components/messages/{name}"} for name in messages}}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.json"):
        old.unlink()
    for file_name, text in generate().items():
        (folder / file_name).write_text(text)
