"""The script around a YARN container's command, run by bash alone."""

import subprocess

import msgspec
import pytest

from rmbus.messages.node_variables import node_variables
from rmbus.messages.yarn_shapes import ContainerSpec
from rmbus.web.yarn.launch import launch_of

NODE = {"PATH": "/usr/bin:/bin", "JAVA_HOME": "/jdk", "SECRET": "of the node"}


def echoed(words, variables):
    entries = [{"key": key, "value": value} for key, value in variables.items()]
    fields = {"commands": {"command": f'echo "{words}"'}, "environment": {"entry": entries}}
    command, environment = launch_of(msgspec.convert(fields, ContainerSpec), "application_1_0001")
    environment = node_variables(environment, NODE) | environment | {"RMBUS_ATTEMPT": "1"}
    return subprocess.check_output(command, env=environment, text=True).strip()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"A": "$B/a", "B": "{{C}}/b", "C": "${D}/c", "D": "d"}, "d/c/b/a"),
        ({"A": "$PATH", "PATH": "$BIN<CPS>$PATH", "BIN": "$JAVA_HOME/bin"}, "/jdk/bin:/usr/bin:/bin"),
        ({"A": "$JAVA_HOME", "JAVA_HOME": "/mine"}, "/mine"),
        ({"A": "a$B", "B": "b$A"}, "ab"),
        ({"A": "[$SECRET]"}, "[]"),
        ({"A": "$V0"} | {f"V{n}": f"$V{n + 1}" for n in range(2000)} | {"V2000": "deep"}, "deep"),
    ],
    ids=["chain", "itself", "override", "cycle", "unlisted", "long chain"],
)
def test_a_variable_is_set_after_those_that_it_refers_to(variables, expected):
    assert echoed("$A", variables) == expected


def test_other_work_takes_nothing_from_the_node():
    assert node_variables({"A": "1"}, NODE) == {}
