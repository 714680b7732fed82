"""A YARN submission as a `submit` message."""

from typing import Any

import msgspec

from rmbus.config.labels import parse_label
from rmbus.messages import yarn_shapes as shapes
from rmbus.messages.apps import MasterOptions, Submit
from rmbus.messages.fields import Amounts
from rmbus.messages.yarn_shapes import Submission
from rmbus.web.errors import Rejection
from rmbus.web.yarn.launch import launch_of
from rmbus.web.yarn.visit import app_id_in

_DEFAULT_ATTEMPTS = 2
_MOST_ATTEMPTS = 1000
_LONGEST_TYPE = 20
_MOST_TAGS, _LONGEST_TAG = 10, 100
_DEEPEST = 12
_SPELLING = {name.lower(): name for kind in shapes.Sent.__subclasses__() for name in kind.__struct_encode_fields__}
_UNKNOWN = "Object contains unknown field "


def read_submission(fields: dict[str, Any]) -> Submission:
    try:
        return msgspec.convert(_tidied(fields, 0) or {}, Submission, strict=False)
    except msgspec.ValidationError as error:
        raise Rejection("invalid", str(error).replace(_UNKNOWN, "rmbus does not support ")) from None


def submit_message(submission: Submission, host: str) -> Submit:
    """It has no class yet."""
    attempts = submission.max_app_attempts if submission.max_app_attempts > 0 else _DEFAULT_ATTEMPTS
    app_id, validity = app_id_in(submission.application_id), submission.attempt_failures_validity_interval
    app_label, own_label = (
        _label(submission.app_node_label_expression),
        _label(submission.am_container_node_label_expression),
    )
    is_unmanaged = submission.unmanaged_am
    command, environment = ([], {}) if is_unmanaged else launch_of(submission.am_container_spec, app_id)
    if is_unmanaged and submission.am_container_spec:
        raise Rejection("invalid", "`am-container-spec` has no meaning with `unmanaged-AM`")
    try:
        return Submit(
            id=app_id,
            name=submission.application_name or "N/A",
            app_type=submission.application_type[:_LONGEST_TYPE] or "YARN",
            command=command,
            environment=environment,
            resources=_resources(submission.resource or shapes.Resource()),
            priority=submission.priority,
            retries=0 if is_unmanaged else min(attempts, _MOST_ATTEMPTS) - 1,
            labels=dict([parse_label(label)] if (label := own_label or app_label) else []),
            tags=_tags(submission.application_tags or shapes.Tags()),
            host=host,
            master=MasterOptions(
                unmanaged=is_unmanaged,
                keep_allocations=submission.keep_containers_across_application_attempts,
                failures_count_for=min(validity, 10**12) / 1000 if validity > 0 else None,
                label=app_label,
            ),
        )
    except ValueError as error:
        raise Rejection("invalid", str(error)) from None


def _tidied(value: Any, depth: int) -> Any:
    """Evens out how clients write: keys in any case, nulls and empty parts, and a lone item for a list of one."""
    if depth > _DEEPEST:
        raise Rejection("invalid", "the body is nested too deeply")
    if isinstance(value, list):
        return [item for each in value if (item := _tidied(each, depth + 1)) is not None] or None
    if not isinstance(value, dict):
        return value
    fields = {_SPELLING.get(key.lower(), key): _tidied(each, depth + 1) for key, each in value.items()}
    fields = {key: each for key, each in fields.items() if each is not None and (each != "" or key == "value")}
    if isinstance(tags := fields.get("application-tags"), list):
        fields["application-tags"] = {"tag": [tag.get("tag") if isinstance(tag, dict) else tag for tag in tags]}
    for key in fields.keys() & {"entry", "tag"}:
        is_in_list = key == "tag" and depth > 1
        if not (isinstance(fields[key], list) or is_in_list):
            fields[key] = [fields[key]]
    return fields or None


def _resources(resource: shapes.Resource) -> Amounts:
    """0 stands for the default."""
    amounts = {"memory_mb": resource.memory, "cpu": resource.v_cores}
    return {name: amount for name, amount in amounts.items() if amount}


def _label(expression: str) -> str | None:
    if "&&" in expression or "||" in expression:
        raise Rejection("invalid", f"the label expression {expression!r} is not supported; give one label")
    return expression.strip() or None


def _tags(given: shapes.Tags) -> list[str]:
    tags = list(dict.fromkeys(filter(None, (tag.strip().lower() for tag in given.tag))))
    if len(tags) > _MOST_TAGS or any(len(tag) > _LONGEST_TAG for tag in tags):
        raise Rejection("invalid", f"`application-tags` has at most {_MOST_TAGS} tags of {_LONGEST_TAG} characters")
    return tags
