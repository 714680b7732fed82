"""A broker that speaks only TLS, with the accounts that `rmbus access` prints."""

import json
import shlex
import subprocess
from contextlib import contextmanager
from typing import get_args

import pika
import pytest
from click.testing import CliRunner

from rmbus.cli import main
from rmbus.doctor.findings import Check
from rmbus.local.broker import Certificate, Ports, PrivateBroker, free_ports

# A dot in a name is a wildcard wherever a pattern fails to escape it.
NODE, OTHER_NODE, LOOKALIKE = "n1.lab", "n2.lab", "n1-lab"
ACCOUNTS = [
    ("add-user", "rmbus-head", "--role", "head"),
    ("add-user", "ops", "--role", "admin"),
    ("add-user", "flow", "--role", "orchestrator"),
    ("add-user", "fleet", "--role", "agent"),
    ("add-user", "books", "--role", "history"),
    ("add-user", "alice", "bob", "nobody"),
    ("add-node", "n[1-2].lab", LOOKALIKE),
]
ALIASES = {"head": "rmbus-head", "node": f"rmbus-node-{NODE}", "other": f"rmbus-node-{OTHER_NODE}"}
CONFIG = """
[access]
admins = ["ops"]
orchestrators = ["flow"]
agents = ["fleet"]
[timing]
lease = "1s"
init_stability = 0
node_stability = 10000
"""


def rmbus(*arguments, **options):
    """In this process, which saves the start of another."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def make_certificate(folder):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], cwd=folder, check=True, capture_output=True)
    return Certificate(folder / "cert.pem", folder / "key.pem")


class SecuredBroker:
    def __init__(self, folder):
        ports, self.certificate = Ports(*free_ports(3)), make_certificate(folder)
        self.address = f"amqps://127.0.0.1:{ports.amqp}/?cafile={self.certificate.file}"
        self.accounts = folder / "accounts"
        definitions = {"users": [], "permissions": [], "topic_permissions": []}
        for arguments in ACCOUNTS:
            printed = json.loads(self.access(*arguments, "--print").stdout)
            for kind, entries in definitions.items():
                entries += printed[kind]
        self.node = PrivateBroker(folder / "broker", ports, {}, definitions=definitions, certificate=self.certificate)
        self.rabbitmqctl = shlex.join(self.node.control_command())

    def access(self, *arguments):
        return rmbus("access", *arguments, "--url", self.address, "--out", self.accounts)

    def url(self, user):
        (line,) = shlex.split((self.accounts / f"{ALIASES.get(user, user)}.env").read_text())
        return line.removeprefix("RMBUS_BROKER=")


@contextmanager
def secured_broker(folder):
    broker = SecuredBroker(folder)
    try:
        broker.node.launch()
        broker.node.wait()
        yield broker
    finally:
        if broker.node.process:
            broker.node.process.kill()
        broker.node.stop()


@contextmanager
def refused(words="ACCESS_REFUSED"):
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match=words):
        yield


def diagnose(url, *options):
    """The doctor's findings as `check level: message`."""
    done = rmbus("doctor", "--json", "--broker", url, *options)
    report = json.loads(done.stdout)
    assert done.exit_code == (not report["ok"]) == any(each["level"] == "problem" for each in report["findings"])
    assert all(bool(each["mend"]) == (each["level"] != "ok") for each in report["findings"])
    assert {each["check"] for each in report["findings"]} == set(get_args(Check))
    return "\n".join("{check} {level}: {message}".format(**each) for each in report["findings"])
