"""The names of tasks' output files, such as `logs/{name}-{id}.{task:04}.out`."""

import re

PLACEHOLDERS = ("id", "task", "attempt", "name", "node", "user", "number", "rank", "node_rank", "step")
_NUMBERS = ("id", "task", "attempt", "number", "rank", "node_rank", "step")
_BRACES = re.compile(r"{{|}}|{(?P<name>[^{}:]*)(?::0(?P<width>[1-9]))?}|[{}]")


def check_pattern(pattern: str | None, field: str) -> None:
    """Raises ValueError."""
    for match in _BRACES.finditer(pattern or ""):
        if match[0] not in ("{{", "}}") and match["name"] not in (_NUMBERS if match["width"] else PLACEHOLDERS):
            known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
            raise ValueError(
                f"`{field}` has {match[0][:40]!r}; it may have {known}, a width as in {{task:04}}, and {{{{ for a brace"
            )
    if pattern and pattern.endswith("/"):
        raise ValueError(f"`{field}` names a folder; add a file's name, such as {{id}}.{{task}}.out")


def placeholders_in(pattern: str) -> set[str]:
    return {match["name"] for match in _BRACES.finditer(pattern) if match["name"]}


def fill_pattern(pattern: str, **values: int | str) -> str:
    """A name never adds a folder to the path."""
    return pattern.format_map(
        {key: _file_name(each) if isinstance(each, str) else each for key, each in values.items()}
    )


def _file_name(text: str) -> str:
    return text.replace("/", "_") if text.strip(".") else "_"
