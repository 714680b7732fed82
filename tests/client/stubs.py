"""Writes the types of the blocking API from the async one: `python -m tests.client.stubs`."""

import ast
import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from rmbus.client import blocking

PATH = Path(blocking.__file__).with_suffix(".pyi")
_NAMES = {"__aenter__": "__enter__", "__aexit__": "__exit__", "__aiter__": "__iter__", "__init__": "__init__"}
_NOT_OFFERED = ("transport", "brokers")


def generate():
    imports, classes = {"from collections.abc import Generator"}, []
    for name in blocking.__all__:
        members = {}
        for base in reversed(getattr(blocking, name)._async_class.__mro__[:-1]):
            own = dict(_members_of(ast.parse(inspect.getsource(base))))
            members |= own
            imports |= set(_imports_for(sys.modules[base.__module__], "\n".join(own.values())))
        classes.append(f"class {name}:\n" + textwrap.indent("\n".join(members.values()), "    "))
    head = "# Written by `make schemas`, from the async classes.\n" + "\n".join(sorted(imports))
    return _ruff(_ruff("\n\n".join([head, *classes]), "check", "--fix-only"), "format")


def _ruff(text, *arguments):
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", PATH, "-"]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def _members_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute) and _is_public(node.target.attr):
            yield node.target.attr, f"{node.target.attr}: {ast.unparse(node.annotation)}"
    for node in tree.body[0].body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and (_is_public(node.name) or node.name in _NAMES):
            name = _NAMES.get(node.name, node.name)
            returns = re.sub(r"^AsyncGenerator\[(.*)\]$", r"Generator[\1, None]", ast.unparse(node.returns))
            decorators = "".join(f"@{ast.unparse(each)}\n" for each in node.decorator_list)
            yield name, f"{decorators}def {name}({ast.unparse(node.args)}) -> {returns}: ..."


def _is_public(name):
    return not name.startswith("_") and name not in _NOT_OFFERED


def _imports_for(module, text):
    """Each name comes from where the module has it from, or else from the module."""
    sources = {}
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ImportFrom):
            sources |= {
                each.asname or each.name: f"from {node.module} import {ast.unparse(each)}" for each in node.names
            }
        elif isinstance(node, ast.Import):
            sources |= {each.name: f"import {each.name}" for each in node.names}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Name) and node.id in vars(module) and node.id not in blocking.__all__:
            yield sources.get(node.id, f"from {module.__name__} import {node.id}")


if __name__ == "__main__":
    PATH.write_text(generate())
