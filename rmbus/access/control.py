"""Talking to a broker through rabbitmqctl."""

import base64
import json
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

_SECONDS = 120
_SECONDS_PER_ACCOUNT = 0.3  # Each is four writes to the broker's database.
_LINES_SHOWN = 6
_HASH = re.compile(r"[A-Za-z0-9+/]{48,}")
_DEAF_IMPORTS = ((3, 12, 12), (4, 0, 5))  # In these versions, `import_definitions` waits for ever for its input.


class ControlError(Exception):
    pass


class Control:
    """Data goes by standard input: a command line is public, and Debian's wrapper hands it to a shell."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._version: tuple[int, ...] | None = None

    def definitions(self) -> dict[str, Any]:
        definitions = dict(self._json("export_definitions", "-"))
        self._version = tuple(map(int, re.findall(r"\d+", definitions.get("rabbit_version", ""))[:3]))
        return definitions

    def status(self) -> dict[str, Any]:
        return dict(self._json("status", "--formatter", "json"))

    def cluster_status(self) -> dict[str, Any]:
        return dict(self._json("cluster_status", "--formatter", "json"))

    def members(self, vhost: str) -> dict[str, list[str]]:
        """The broker nodes that hold each replicated queue."""
        queues = self._json("list_queues", "--vhost", vhost, "name", "members", "--formatter", "json")
        return {each["name"]: each.get("members") or [] for each in queues}

    def load(self, definitions: dict[str, Any]) -> None:
        """RabbitMQ 4 reads its input only if the command is the one argument, and otherwise waits for ever."""
        if any(PurePath(word).name == "rabbitmqctl" for word in self._command[:-1]):
            raise ControlError("--rabbitmqctl must end with rabbitmqctl; name a node with `env RABBITMQ_NODENAME=...`")
        users = definitions["users"]
        self._run(*self._importing(json.dumps(definitions)), _SECONDS + _SECONDS_PER_ACCOUNT * len(users))
        # It exits with 0 if it is interrupted.
        hashes = {each["name"]: each.get("password_hash") for each in self.definitions()["users"]}
        if missing := [each["name"] for each in users if hashes.get(each["name"]) != each["password_hash"]]:
            raise ControlError(f"rabbitmqctl ended without making {missing[0]}; see the broker's log")

    def _importing(self, text: str) -> tuple[list[str], str]:
        """The arguments and the input. A file won't do, since rabbitmqctl may run on another machine."""
        if self._version is None:
            self.definitions()
        first, last = _DEAF_IMPORTS
        if not first <= (self._version or ()) <= last:
            return ["import_definitions"], text
        encoded = base64.b64encode(text.encode()).decode()
        return ["eval"], f'ok = rabbit_definitions:import_raw(base64:decode(<<"{encoded}">>)).'

    def _json(self, *arguments: str) -> Any:
        output = self._run([*arguments, "--quiet"])
        # Erlang may print a warning first.
        if start := re.search(r"^[{[]", output, re.MULTILINE):
            with suppress(ValueError):
                return json.JSONDecoder().raw_decode(output, start.start())[0]
        raise ControlError(f"rabbitmqctl {arguments[0]} printed no JSON")

    def _run(self, arguments: Sequence[str], text: str = "", seconds: float = _SECONDS) -> str:
        command = [*self._command, *arguments]
        try:
            done = subprocess.run(
                command, input=text, capture_output=True, encoding="utf-8", errors="replace", timeout=seconds
            )
        except OSError as error:
            hint = "Run this as root on the broker's machine, or say how to reach it with --rabbitmqctl."
            raise ControlError(f"can't run {command[0]}: {error.strerror}. {hint}") from None
        except subprocess.TimeoutExpired:
            raise ControlError(f"rabbitmqctl {arguments[0]} did not finish in {seconds:.0f} s") from None
        if done.returncode:
            # Its errors can quote the definitions.
            lines = [line.strip() for line in _HASH.sub("...", done.stderr or done.stdout).splitlines() if line.strip()]
            raise ControlError(f"rabbitmqctl {arguments[0]} failed: {' '.join(lines[:_LINES_SHOWN])[:600]}")
        return done.stdout
