"""Reading `rmbus.toml`."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rmbus.config import schema
from rmbus.config.classes import resolve_classes
from rmbus.config.errors import ConfigError, suggestion
from rmbus.config.model import Config
from rmbus.config.pools import check_quantum, listed_nodes, resolve_pools
from rmbus.config.units import show_duration
from rmbus.messages.fields import check_amounts

MAX_CONFIG_BYTES = 900_000  # It has to fit into a `reconfigure` request.
MAX_TABLES = {"pools": 1000, "classes": 1000, "users": 100_000}
MAX_KEY_PARTS = 100
# tomllib's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(
    rf"""(?:^|[\[{{,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{MAX_KEY_PARTS}}}""",
    re.MULTILINE,
)
_SHORTEST = {"heartbeat": 0.05, "lease": 0.2, "orchestrator_silence": 0.1}
_LONGEST = {"heartbeat": 3600, "lease": 60, "min_cycle": 3600}
_IN_TOML_WORDS = {
    r" \| null": "",
    r"`str` matching regex .*": "a name without control characters",
    r"`str` of length >= 1$": "text that is not empty",
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a floating-point number",
    "`bool`": "true or false",
    "`array`": "a list in [brackets]",
    "`object`": "a table",
    "^Expected": "expected",
}

_T = TypeVar("_T", bound=schema.Table)


def read_config_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError("", f"it can't be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError("", f"it is not UTF-8 text ({error.reason}); save it as UTF-8") from None


def parse_config(text: str) -> Config:
    """Check everything, or raise ConfigError."""
    if len(text.encode(errors="replace")) > MAX_CONFIG_BYTES:
        raise ConfigError("", f"the configuration is longer than {MAX_CONFIG_BYTES} bytes")
    text = text.removeprefix("\ufeff")
    if _DEEP_KEY.search(text):
        raise ConfigError("", f"a key has more than {MAX_KEY_PARTS} parts")
    try:
        document = _trimmed(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        hint = "; the file has a no-break space, which TOML doesn't take as a space" if "\u00a0" in text else ""
        raise ConfigError("", f"not valid TOML: {error}{hint}") from None
    document = _with_known_keys(document, schema.ConfigFile, "")
    scheduler = _table(document.get("scheduler", {}), schema.SchedulerTable, "scheduler")
    check_quantum(scheduler.quantum, "scheduler.quantum")
    pools = resolve_pools(_named_tables(document, schema.PoolTable, "pools"), scheduler.quantum)
    return Config(
        text=text,
        access=_table(document.get("access", {}), schema.Access, "access"),
        timing=_timing(document.get("timing", {})),
        scheduler=scheduler,
        submission=_table(document.get("submission", {}), schema.SubmissionTable, "submission"),
        masters=_table(document.get("masters", {}), schema.MastersTable, "masters"),
        history=_table(document.get("history", {}), schema.HistoryTable, "history"),
        pools=pools,
        classes=resolve_classes(_named_tables(document, schema.ClassTable, "classes"), pools),
        users=_named_tables(document, schema.UserTable, "users"),
        listed_nodes=listed_nodes(pools),
    )


def _trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        trimmed = {key.strip(): _trimmed(each) for key, each in value.items()}
        if len(trimmed) < len(value):
            raise ValueError(f"two of these keys differ only in spaces: {', '.join(map(repr, value))[:200]}")
        return trimmed
    if isinstance(value, list):
        return [_trimmed(each) for each in value]
    return value.strip() if isinstance(value, str) else value


def _timing(written: Any) -> schema.Timing:
    timing = _table(written, schema.Timing, "timing")
    for key, least in _SHORTEST.items():
        if getattr(timing, key) < least:
            raise ConfigError(f"timing.{key}", f"must be at least {show_duration(least)}")
    for key, most in _LONGEST.items():
        if getattr(timing, key) > most:
            raise ConfigError(f"timing.{key}", f"must be at most {show_duration(most)}")
    return timing


def _named_tables(document: dict[str, Any], kind: type[_T], section: str) -> dict[str, _T]:
    tables = document.get(section, {})
    if not isinstance(tables, dict):
        raise ConfigError(section, f"expected named tables, such as [{section}.NAME]")
    if len(tables) > MAX_TABLES[section]:
        raise ConfigError(section, f"there are {len(tables)}; the most is {MAX_TABLES[section]}")
    for name in tables:
        if not name or len(name) > 255 or not name.isprintable():
            raise ConfigError(section, f"{name[:80]!r} is not a name: it needs 1 to 255 printable characters")
    return {name: _table(table, kind, f"{section}.{name}") for name, table in tables.items()}


def _table(written: Any, kind: type[_T], path: str) -> _T:
    if not isinstance(written, dict):
        raise ConfigError(path, f"expected a table, such as [{path}]")
    try:
        table = msgspec.convert(_with_known_keys(written, kind, f"{path}."), kind, dec_hook=schema.read_value)
    except msgspec.ValidationError as error:
        cause, place = re.findall(r"(?s)(.*?)(?: - at (?:`key` in )?`\$([^`]*)`)?\Z", str(error))[0]
        raise ConfigError(path + place, _in_toml_words(cause)) from None
    _check_resource_names(table, path)
    return table


def _with_known_keys(written: dict[str, Any], kind: type[schema.Table], prefix: str) -> dict[str, Any]:
    """Keys may be in any letter case, with hyphens for underscores."""
    known = {}
    for key, value in written.items():
        field = key.lower().replace("-", "_")
        if field not in kind.__struct_fields__:
            hint = suggestion(key, kind.__struct_fields__)
            if isinstance(value, dict) and prefix.count(".") > 1 and not hint.endswith("?"):
                hint += "; a name with a dot in it needs quotes"
            raise ConfigError(prefix + key[:80], f"unknown key; {hint}")
        if field in known:
            raise ConfigError(prefix + key, f"{field} is given twice")
        known[field] = value
    return known


def _in_toml_words(cause: str) -> str:
    if cause.startswith("Expected"):
        for pattern, words in _IN_TOML_WORDS.items():
            cause = re.sub(pattern, words, cause)
    return cause


def _check_resource_names(table: schema.Table, path: str) -> None:
    """A limit on `gpus` would limit nothing."""
    for key, value in msgspec.structs.asdict(table).items():
        if isinstance(value, schema.Limit):
            try:
                # A limit may be more than one node can have, so only the names are checked.
                check_amounts(dict.fromkeys(value, 0), key)
            except ValueError as error:
                raise ConfigError(f"{path}.{key}", str(error)) from None
