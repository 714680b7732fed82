"""From Slurm's names for output files, such as `%x-%j.out`, to rmbus's."""

import re

_SYMBOL = re.compile(r"%%|%(?P<width>\d{0,9})(?P<letter>[AaJjNnstux])|[{}]")
_NO_INDEX = 4294967294  # What Slurm writes for %a outside an array.


def native_pattern(pattern: str, *, is_array: bool = False, is_step: bool = False) -> str:
    """A name that has a backslash loses it, and is not a pattern."""
    if "\\" in pattern:
        return literal(re.sub(r"\\(.?)", r"\1", pattern, flags=re.DOTALL))

    def translate(found: re.Match[str]) -> str:
        if not found["letter"]:
            return "%" if found[0] == "%%" else literal(found[0])
        width = min(int(found["width"] or 0), 9)
        zeros = f":0{width}" if width else ""
        job, step = f"{{number{zeros}}}", f"{{step{zeros}}}"
        return {
            "A": f"{{id{zeros}}}",
            "a": f"{{task{zeros}}}" if is_array else str(_NO_INDEX),
            "J": job + (".{step}" if is_step else ""),
            "j": job,
            "N": "{node}",
            "n": f"{{node_rank{zeros}}}",
            "s": step if is_step else "batch",
            "t": f"{{rank{zeros}}}",
            "u": "{user}",
            "x": "{name}",
        }[found["letter"]]

    return _SYMBOL.sub(translate, pattern)


def literal(text: str) -> str:
    """The pattern that stands for just this text."""
    return text.replace("{", "{{").replace("}", "}}")
