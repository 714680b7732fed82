"""A private RabbitMQ that listens on loopback alone and keeps everything in one folder."""

import ctypes
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from rmbus.access.passwords import hash_password

INSTALL_HINT = (
    "RabbitMQ is not installed. Install it with `sudo apt-get install rabbitmq-server`, "
    "or without root with `micromamba install -c conda-forge rabbitmq-server`."
)
_BOOT_SECONDS = 120
_STOP_SECONDS = 20
_PR_SET_PDEATHSIG = 1


class BrokerError(Exception):
    pass


class Ports(NamedTuple):
    amqp: int
    distribution: int
    epmd: int


class Certificate(NamedTuple):
    file: Path
    key: Path


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def find_rabbitmq() -> tuple[Path, str]:
    """The server's own script, and a PATH that has its Erlang. A distribution's wrapper would switch users."""
    found = shutil.which("rabbitmq-server", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if found is None:
        raise BrokerError(INSTALL_HINT)
    # Debian's wrapper is a link into the server's folder. That of RabbitMQ's own deb and rpm is a file in /usr/sbin.
    folder = Path(found).resolve().parent
    if not (folder / "rabbitmq-env").exists() and (packaged := folder.parent / "lib/rabbitmq/bin").is_dir():
        folder = packaged
    return folder / "rabbitmq-server", os.pathsep.join([str(Path(found).parent), *os.get_exec_path()])


class PrivateBroker:
    """`users` maps names to passwords, and `settings` are more lines for rabbitmq.conf.

    `definitions` adds to what it loads at boot. With a `certificate` it speaks only TLS.
    The nodes of a cluster share `ports.epmd`, `cookie` and `peers`.
    """

    def __init__(
        self,
        folder: Path,
        ports: Ports,
        users: Mapping[str, str],
        *,
        name: str = "rmbus",
        peers: Sequence[str] = (),
        cookie: str | None = None,
        settings: Sequence[str] = (),
        definitions: Mapping[str, Sequence[Any]] | None = None,
        certificate: Certificate | None = None,
    ) -> None:
        self.folder, self.ports, self.users = folder.absolute(), ports, users
        self.process: subprocess.Popen[bytes] | None = None
        self._name, self._peers, self._settings = name, peers, settings
        self._definitions, self._certificate = definitions or {}, certificate
        self._cookie = cookie or secrets.token_hex(20)
        self._epmd: subprocess.Popen[bytes] | None = None
        self._script, self._path = find_rabbitmq()

    def url(self, user: str) -> str:
        scheme = "amqps" if self._certificate else "amqp"
        return f"{scheme}://{quote(user, safe='')}:{quote(self.users[user], safe='')}@127.0.0.1:{self.ports.amqp}/"

    def launch(self) -> None:
        """Start the processes without waiting. Call this from the main thread: they end when their thread does."""
        if not is_free(self.ports.amqp):
            raise BrokerError(f"port {self.ports.amqp} is in use, so the private broker can't listen on it")
        self._write_files()
        # An epmd that RabbitMQ started by itself would outlive it.
        if is_free(self.ports.epmd):
            self._epmd = self._spawn(["epmd", "-port", str(self.ports.epmd)])
        self.process = self._spawn([str(self._script), "-noinput"])

    def is_listening(self) -> bool:
        """Raises BrokerError if it never will be."""
        if self.process is None or self.process.poll() is not None:
            raise BrokerError(f"the private broker has stopped; see {self.folder / 'output.log'}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports.amqp)) == 0

    def wait(self) -> None:
        deadline = time.monotonic() + _BOOT_SECONDS
        while not self.is_listening():
            if time.monotonic() > deadline:
                raise BrokerError(f"the private broker did not start in {_BOOT_SECONDS} s; see {self.folder / 'log'}")
            time.sleep(0.1)

    def stop(self, *, keep_epmd: bool = False) -> None:
        for process in (self.process, None if keep_epmd else self._epmd):
            if process and process.poll() is None:
                process.terminate()
                process.send_signal(signal.SIGCONT)  # A stopped process would never act on it.
                try:
                    process.wait(_STOP_SECONDS)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()

    def control(self, *arguments: str) -> str:
        """Run rabbitmqctl on this node."""
        command = [str(self._script.with_name("rabbitmqctl")), "--quiet", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self._environment(), capture_output=True, text=True)
        if done.returncode:
            raise BrokerError(f"rabbitmqctl {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def control_command(self) -> list[str]:
        """A command line that runs rabbitmqctl on this node, from any process."""
        variables = (f"{name}={value}" for name, value in self._environment().items())
        return ["env", "-i", *variables, str(self._script.with_name("rabbitmqctl"))]

    def _write_files(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        definitions: dict[str, list[Any]] = {
            "vhosts": [{"name": "/"}],
            "users": [
                {"name": name, "password_hash": hash_password(password), "tags": ""}
                for name, password in self.users.items()
            ],
            "permissions": [
                {"user": name, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"} for name in self.users
            ],
        }
        for kind, more in self._definitions.items():
            definitions.setdefault(kind, []).extend(more)
        settings = [
            *self._listener(),
            "load_definitions = definitions.json",
            "net_ticktime = 10",
            *self._settings,
        ]
        if self._peers:
            # A node that was frozen never sees itself in a minority, so pause_minority would leave it apart.
            settings.append("cluster_partition_handling = autoheal")
            settings.append("cluster_formation.peer_discovery_backend = classic_config")
            settings += (
                f"cluster_formation.classic_config.nodes.{n} = {peer}@localhost"
                for n, peer in enumerate(self._peers, 1)
            )
        files = {
            "definitions.json": json.dumps(definitions),
            "rabbitmq.conf": "\n".join(settings) + "\n",
            "enabled_plugins": "[].\n",
            "rabbitmq-env.conf": "",
            ".erlang.cookie": self._cookie,
        }
        for name, text in files.items():
            (self.folder / name).touch(0o600)
            (self.folder / name).write_text(text)

    def _listener(self) -> list[str]:
        if self._certificate is None:
            return [f"listeners.tcp.1 = 127.0.0.1:{self.ports.amqp}"]
        return [
            "listeners.tcp = none",
            f"listeners.ssl.1 = 127.0.0.1:{self.ports.amqp}",
            f"ssl_options.certfile = {self._certificate.file.absolute()}",
            f"ssl_options.keyfile = {self._certificate.key.absolute()}",
            "ssl_options.verify = verify_none",  # Clients prove who they are by password.
        ]

    def _environment(self) -> dict[str, str]:
        folder = self.folder
        return {
            "PATH": self._path,
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "enabled_plugins"),
            "RABBITMQ_NODENAME": f"{self._name}@localhost",
            "RABBITMQ_DIST_PORT": str(self.ports.distribution),
            "RABBITMQ_ALLOW_INPUT": "1",  # With -noinput, this makes the child the Erlang machine itself.
            "ERL_EPMD_PORT": str(self.ports.epmd),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_AFLAGS": "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false",
        }

    def _spawn(self, command: list[str]) -> subprocess.Popen[bytes]:
        with (self.folder / "output.log").open("ab") as output:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C must reach the head first.
                preexec_fn=end_with_parent,
            )


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
