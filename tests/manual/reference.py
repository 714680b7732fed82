"""Writes docs/commands.md from the commands themselves."""

import inspect
import re
from pathlib import Path

import click

from rmbus.cli import SECTIONS, main

PAGE = Path("docs/commands.md")
_COMMON = {"--broker", "--timeout", "--json", "--help"}
_NUMBER = r"(INTEGER|FLOAT)( RANGE)?"
_INTRODUCTION = """\
# Command reference

<!-- `make manual` writes this page from the commands. -->

```console
$ rmbus run --cpu 2 --memory 4GB -- echo hello
hello
$ rmbus show 99; echo "exit code $?"
Error: there is no application '99', or it ended too long ago (not_found)
exit code 1
```

Commands find `rmbus up` by themselves, and need no address [inside a task](inside.md). An id may be written in full, or
as its last number.

| Common option | Meaning |
|---|---|
| `--broker URL` | Another cluster's broker. Default: `$RMBUS_BROKER` |
| `--timeout DURATION` | How long to wait for a master |
| `--json` | Print JSON, for scripts |
| `-h`, `--help` | Show what this page says of the command |

| Exit code | Meaning |
|---|---|
| 0 | Success |
| 1 | The request was refused |
| 2 | The command line is wrong |
| 3 | The broker can't be used |
| 4 | No master answered, so the outcome is unknown |
| 5 | Some [output is missing](output.md#what-is-missing-is-said) |

`run`, `step`, `exec` and `wait` pass on the exit code of the work. For completion, put
`eval "$(_RMBUS_COMPLETE=bash_source rmbus)"` in `~/.bashrc`, or use `zsh_source` or `fish_source`.
"""


def text():
    root, parts = click.Context(main, info_name="rmbus"), [_INTRODUCTION]
    described = {}  # The command under which each option first appears.
    for title, names in SECTIONS.items():
        parts.append(f"## {title}\n")
        for name in names:
            parts += _sections(click.Context(main.get_command(root, name), root, name), described)
    return "\n".join(parts)


def write():
    PAGE.write_text(text())


def _sections(context, described):
    command = context.command
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _sections(click.Context(command.get_command(context, name), context, name), described)
        return
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"### {context.command_path}\n\n`{usage}`\n\n{_prose(command.help)}\n"
    rows, borrowed = [], {}
    for option in command.params:
        if record := isinstance(option, click.Option) and option.get_help_record(context):
            first = described.setdefault(record, context.command_path)
            if option.opts[-1] in _COMMON:
                borrowed.setdefault("the common options", []).append(option.opts[-1])
            elif first == context.command_path:
                rows.append(f"| `{_cell(re.sub(_NUMBER, 'N', record[0]))}` | {_cell(_prose(record[1]))} |")
            else:
                borrowed.setdefault(f"[`{first}`](#{first.replace(' ', '-')})", []).append(option.opts[-1])
    if rows:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows, ""])
    if borrowed:
        yield "".join(
            f"- From {where}: {', '.join(f'`{flag}`' for flag in flags)}\n" for where, flags in borrowed.items()
        )


def _prose(words):
    words = re.sub(
        r"\s*\[x>=?[01]\]|; x>=?[01]", "", inspect.cleandoc(words)
    )  # That a count is not negative is no news.
    return words.replace("\b\n", "").replace("<", "\\<")


def _cell(words):
    return " ".join(words.replace("|", "\\|").split())


if __name__ == "__main__":
    write()
