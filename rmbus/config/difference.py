"""What changes from one configuration to another, a line for each key."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from rmbus.config.model import Config
from rmbus.config.patterns import Pattern
from rmbus.config.schema import Duration, Limit
from rmbus.config.units import show_duration

SECTIONS = ("access", "timing", "scheduler", "submission", "masters", "history")
_DERIVED = ("name", "top")
WRITTEN_AS = {"quantum_mb": "quantum"}
_LONGEST_LIST = 8


def differences(old: Config, new: Config) -> list[str]:
    lines = [
        line for section in SECTIONS for line in _changed_keys(section, getattr(old, section), getattr(new, section))
    ]
    for section in ("pools", "classes", "users"):
        lines += _changed_tables(section, getattr(old, section), getattr(new, section))
    return [*lines, *_changed_matching_order(old, new)]


def _changed_tables(
    section: str, old: Mapping[str, msgspec.Struct], new: Mapping[str, msgspec.Struct]
) -> Iterator[str]:
    for name in {**old, **new}:
        if name in old and name in new:
            yield from _changed_keys(f"{section}.{name}", old[name], new[name])
        else:
            yield f"{section}.{name}: {'removed' if name in old else 'added'}"


def _changed_keys(path: str, old: msgspec.Struct, new: msgspec.Struct) -> Iterator[str]:
    for field in old.__struct_fields__:
        before, after, key = getattr(old, field), getattr(new, field), WRITTEN_AS.get(field, field)
        if before == after or field in _DERIVED:
            continue
        if isinstance(before, list | tuple) and max(len(before), len(after)) > _LONGEST_LIST:
            yield f"{path}.{key}: {_changed_members(before, after)}"
        else:
            yield f"{path}.{key}: {shown(key, before)} -> {shown(key, after)}"


def _changed_members(before: Sequence[str], after: Sequence[str]) -> str:
    """Two long lists, cut short, could look the same."""
    had, has = set(before), set(after)
    changes = {
        "added": [name for name in after if name not in had],
        "removed": [name for name in before if name not in has],
    }
    return "; ".join(f"{verb} {_listed(names)}" for verb, names in changes.items() if names) or "reordered"


def _changed_matching_order(old: Config, new: Config) -> Iterator[str]:
    """A node joins the first pool that matches it, so the order alone can move nodes."""
    matching = [[pool.name for pool in each.pools.values() if pool.pattern or pool.labels] for each in (old, new)]
    in_both = set(matching[0]) & set(matching[1])
    before, after = ([name for name in names if name in in_both] for names in matching)
    if before != after:
        yield f"pools: order of matching {_listed(before)} -> {_listed(after)}"


def shown(key: str, value: object) -> str:
    """Exact, so that two different values never read the same."""
    match value:
        case bool() | None:
            return str(value).lower()
        case "":
            return "none"
        case int() if key in ("quantum", "reserve_overage", "memory_mb"):
            return _exact_size(value)
        case int() | float() if isinstance(value, Duration) or key in ("min_run_time", "prediction_fudge"):
            return show_duration(value) if value == round(value, 3) else f"{value:.15g}s"
        case Limit():
            amounts = (shown(name, n) if name == "memory_mb" else f"{n} {name}" for name, n in value.items())
            return ", ".join(amounts) or "no limit"
        case dict():
            return f"{{{', '.join(f'{name}={text}' for name, text in value.items())}}}"
        case Pattern():
            return value.text
        case list() | tuple():
            return _listed(value)
    return str(value)


def _exact_size(megabytes: int) -> str:
    for unit, size in (("TB", 2**20), ("GB", 2**10)):
        if megabytes and not megabytes % size:
            return f"{megabytes // size} {unit}"
    return f"{megabytes} MB"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LONGEST_LIST} more" if len(names) > _LONGEST_LIST else ""
    return f"[{', '.join(names[:_LONGEST_LIST])}{more}]"
