"""Amounts of memory, GPUs and nodes, as Slurm reads them. Each function raises ValueError."""

import re
from typing import NamedTuple

_MEMORY = re.compile(r"\s*\+?([0-9]{1,15})(?:([KMGT])(?:i?B)?)?\s*", re.IGNORECASE)
_COUNT = r"[0-9]{1,9}[kmg]?"
_GRES = re.compile(rf"(?:gres[:/])?([a-z][\w.-]*)(?::(?!{_COUNT}$)([\w.-]+))?(?:[:=]({_COUNT}))?", re.I | re.ASCII)
_NODES = re.compile(rf"\s*({_COUNT})(?:-({_COUNT}))?\s*", re.IGNORECASE)


class Gres(NamedTuple):
    name: str
    model: str | None
    amount: int


def parse_memory(text: str) -> int:
    """MB, rounded up."""
    if not (found := _MEMORY.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a size such as 500 or 4G")
    kilobytes: int = int(found[1]) * 1024 ** "KMGT".index((found[2] or "M").upper())
    return -(-kilobytes // 1024)


def parse_gres(text: str) -> list[Gres]:
    """From a list such as `gpu:a100:2,fpga`."""
    if text.strip().lower() in ("", "none"):
        return []
    listed = []
    for part in text.split(","):
        if not (found := _GRES.fullmatch(part.strip())):
            raise ValueError(f"{part[:40]!r} is not NAME[:TYPE][:COUNT]")
        listed.append(Gres(found[1].lower(), found[2], _count(found[3] or "1")))
    return listed


def parse_node_count(text: str) -> tuple[int, int]:
    """The least and the most."""
    if not (found := _NODES.fullmatch(text)) or not _count(found[1]):
        raise ValueError(f'"{text[:40]}" is not a valid node count')
    least, most = _count(found[1]), _count(found[2] or found[1])
    if most < least:
        raise ValueError(f"Maximum node count {most} is less than minimum node count {least}")
    return least, most


def _count(text: str) -> int:
    return int(text) if text.isdigit() else int(text[:-1]) << 10 * " kmg".index(text[-1].lower())
