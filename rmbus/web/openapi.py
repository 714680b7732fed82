"""The OpenAPI document of `/v1/call`, generated from the structs."""

from typing import Any, get_args

import msgspec

from rmbus.messages import codec
from rmbus.messages.apps import OpenChannel
from rmbus.messages.orders import LogChunk
from rmbus.messages.task_calls import TaskCall
from rmbus.version import VERSION

CALLABLE = {codec.type_name(kind): kind for kind in codec.QUEUE_OF if kind not in (LogChunk, OpenChannel, TaskCall)}
KEY_HEADER = "Idempotency-Key"
KEY_PATTERN = "^[!-~]{1,200}$"

_REFUSALS = {
    400: "The body is not a valid message.",
    401: "The credentials or the token are missing or wrong.",
    403: "The caller may not do this, or the call came from a page on another site.",
    404: "What the message names does not exist.",
    408: "The body came too slowly.",
    409: "The message does not fit the present state.",
    413: "The body, or what it asks for, is past a limit.",
    415: "The body is not JSON.",
    503: f"No master answered. Send it again with the same `{KEY_HEADER}`.",
}


def openapi() -> dict[str, Any]:
    replies = get_args(codec.AnyReply)
    references, definitions = msgspec.json.schema_components(
        [*CALLABLE.values(), *replies], ref_template="#/components/schemas/{name}"
    )
    any_reply = _json({"$ref": "#/components/schemas/AnyReply"})
    definitions["AnyRequest"] = _one_of(list(CALLABLE), references[: len(CALLABLE)])
    definitions["AnyReply"] = _one_of(list(map(codec.type_name, replies)), references[len(CALLABLE) :])
    key = {
        "name": KEY_HEADER,
        "in": "header",
        "description": "A change that is sent again with the same key takes effect once.",
        "schema": {"type": "string", "pattern": KEY_PATTERN},
    }
    call = {
        "operationId": "call",
        "summary": "Send a message to the master, and get its reply.",
        "security": [{}, {"broker": []}, {"attempt": []}],
        "parameters": [key],
        "requestBody": {"required": True, **_json({"$ref": "#/components/schemas/AnyRequest"})},
        "responses": {
            str(status): {"description": text, **any_reply} for status, text in {200: "Done.", **_REFUSALS}.items()
        },
    }
    schemes = {
        "broker": {"type": "http", "scheme": "basic", "description": "A broker user and its password."},
        "attempt": {"type": "http", "scheme": "bearer", "description": "An application master's token."},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "rmbus", "version": VERSION, "description": "Every head gives the master's answer."},
        "paths": {"/v1/call": {"post": call}},
        "components": {"schemas": definitions, "securitySchemes": schemes},
    }


def _one_of(names: list[str], references: tuple[dict[str, Any], ...]) -> dict[str, Any]:
    mapping = {name: reference["$ref"] for name, reference in zip(names, references, strict=True)}
    return {"oneOf": list(references), "discriminator": {"propertyName": "type", "mapping": mapping}}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {codec.JSON: {"schema": schema}}}
