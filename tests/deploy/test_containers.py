"""What can be checked of the image and the Compose file with no container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import click
import pytest

from rmbus.cli import main


def compose_config(password):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    command = [*program, "--file", "deploy/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env=os.environ | {"RMBUS_PASSWORD": password}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = compose_config("secret")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_there_is_no_default_password():
    done = compose_config("")
    assert done.returncode
    assert "choose a password" in done.stderr


def test_ports_are_published_on_loopback_alone(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}


def test_mounted_files_exist(services):
    volumes = [volume for each in services.values() for volume in each["volumes"]]
    assert {Path(volume["source"]).is_file() for volume in volumes if volume["type"] == "bind"} == {True}


def test_rmbus_accepts_each_command_and_prometheus_lists_each_head(services):
    commands = {name: each["command"] for name, each in services.items() if "build" in each}
    for name, *arguments in commands.values():
        main.get_command(click.Context(main), name).make_context(name, [*arguments, "--broker", "amqp://127.0.0.1/"])
    heads = [name for name, command in commands.items() if command[0] == "head"]
    assert re.findall(r'"(\w+):9780"', Path("deploy/prometheus.yml").read_text()) == heads


def test_what_the_dockerfile_copies_builds_a_wheel_with_the_dashboard(tmp_path):
    for line in re.findall(r"^COPY (?!--from)(.*) \S+$", Path("deploy/Dockerfile").read_text(), re.MULTILINE):
        subprocess.run(["cp", "--recursive", *line.split(), tmp_path], check=True)
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--constraint", "constraints.txt", "."]
    subprocess.run(pip, cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {str(each) for each in Path("rmbus/web/static").rglob("*") if each.is_file()} <= set(archive.namelist())
