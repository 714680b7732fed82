"""Text that is filled in for each task: variables, notices, and files' names such as `{name}-{id}.{task:04}.out`."""

import re
from collections.abc import Mapping
from contextlib import suppress

Values = dict[str, int | str]  # By placeholder.

PLACEHOLDERS = ("id", "task", "attempt", "name", "node", "user", "number", "rank", "node_rank", "step")
VARIABLE_PLACEHOLDERS = (
    *PLACEHOLDERS,
    *("class", "restarts", "ranks", "local_rank", "ranks_here", "cpus", "gpus", "gpu_ids", "main_address"),
    *("node_count", "nodes", "ranks_on_nodes", "job_node_count", "job_nodes", "job_cpus_on_nodes"),
)
ANY_CAUSE = "*"  # The stop notice under this key is for the causes that have none of their own.
FILLED_BY_NODE = {"time": "{time}", "message": "{message}"}  # Placeholders of a stop notice.
_LISTS = ("{nodes}", "{job_nodes}", "{ranks_on_nodes}", "{job_cpus_on_nodes}", "{ranks_here}", "{gpu_ids}")
_MOST_LISTS = 16  # Each can be long, and is sent with every task.
_NUMBERS = ("id", "task", "attempt", "number", "rank", "node_rank", "step")
_BRACES = re.compile(r"{{|}}|{(?P<name>[^{}:]*)(?::0(?P<width>[1-9]))?}|[{}]")


def check_pattern(pattern: str | None, field: str) -> None:
    """For a file's name. Raises ValueError."""
    _check_placeholders(pattern or "", field, PLACEHOLDERS)
    if pattern and pattern.endswith("/"):
        raise ValueError(f"`{field}` names a folder; add a file's name, such as {{id}}.{{task}}.out")


def check_variables(patterns: Mapping[str, str]) -> None:
    """Raises ValueError."""
    for name, pattern in patterns.items():
        if name.startswith("RMBUS_"):
            raise ValueError(f"`variables` has {name}, and the names that start with RMBUS_ are rmbus's own")
        _check_placeholders(pattern, "variables", VARIABLE_PLACEHOLDERS)
    if sum(pattern.count(each) for pattern in patterns.values() for each in _LISTS) > _MOST_LISTS:
        raise ValueError(f"`variables` has more than {_MOST_LISTS} lists of nodes, ranks or CPUs")


def check_stop_notices(patterns: Mapping[str, str]) -> None:
    """Raises ValueError."""
    for pattern in patterns.values():
        _check_placeholders(pattern, "stop_notices", (*PLACEHOLDERS, *FILLED_BY_NODE))


def _check_placeholders(pattern: str, field: str, names: tuple[str, ...]) -> None:
    for match in _BRACES.finditer(pattern):
        if match[0] not in ("{{", "}}") and match["name"] not in (_NUMBERS if match["width"] else names):
            known = ", ".join(f"{{{name}}}" for name in names)
            raise ValueError(
                f"`{field}` has {match[0][:40]!r}; it may have {known}, a width as in {{task:04}}, and {{{{ for a brace"
            )


def placeholders_in(pattern: str) -> set[str]:
    return {match["name"] for match in _BRACES.finditer(pattern) if match["name"]}


def fill_pattern(pattern: str, **values: int | str) -> str:
    """A name never adds a folder to the path."""
    return pattern.format_map(
        {key: _file_name(each) if isinstance(each, str) else each for key, each in values.items()}
    )


def _file_name(text: str) -> str:
    return text.replace("/", "_") if text.strip(".") else "_"


def fill_variables(patterns: Mapping[str, str], values: Values) -> dict[str, str]:
    """A variable is left out if one of its placeholders has no value, as {step} has none outside a step."""
    variables = {}
    for name, pattern in patterns.items():
        with suppress(KeyError):
            variables[name] = pattern.format_map(values)
    return variables
