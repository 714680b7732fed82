"""Lengths of time, as Slurm reads and writes them."""

import re

_SPAN = re.compile(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)


def parse_span(text: str) -> int | None:
    """Seconds, from M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. None stands for no end. Raises ValueError."""
    if text.strip().upper() in ("-1", "INFINITE", "UNLIMITED"):
        return None
    if not (found := _SPAN.fullmatch(text.strip())):
        raise ValueError(f"{text[:40]!r} is not a time such as 90, 1:30:00 or 2-12")
    days, *clock = found.groups()
    units = (3600, 60, 1) if days or clock[2] else (60, 1, 0)
    return int(days or 0) * 86_400 + sum(int(count or 0) * unit for count, unit in zip(clock, units, strict=True))


def parse_time_limit(text: str) -> int | None:
    """Seconds, rounded up to whole minutes. None is no limit, which 0 asks for too. Raises ValueError."""
    seconds = parse_span(text)
    return -(-seconds // 60) * 60 if seconds else None


def show_span(seconds: float, *, padded: bool = False) -> str:
    """As squeue writes it (5:00, 1:30:00, 1-02:00:00) or, `padded`, as sacct and scontrol do (00:05:00)."""
    minutes, second = divmod(max(int(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days or padded:
        return (f"{days}-" if days else "") + f"{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
