"""A reader of the manual: alice, who types a page's examples into one shell, on a cluster of her own."""

import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.manual.examples import File, agrees, steps
from tests.support.agents import real_agents
from tests.support.processes import environment, eventually
from tests.support.site import Site

CONFIG = """
[access]
admins = ["alice"]
agents = ["alice"]
orchestrators = ["alice"]
[timing]
init_stability = 0
node_stability = 100
"""
AGENT = ["--single-user", "--head-user", "head", "--address", "127.0.0.1", "--capacity", "cpu=8,memory=32GB,gpu=2"]
# These start with `rmbus up`, or need no cluster.
ON_THEIR_OWN = {"README", "tutorial", "architecture", "ducc", "simulation"}
WITH_A_BACKUP = {"failover", "operations", "lab"}

# A person types slowly enough for the cluster to keep up. Here, commands that only look are typed again.
_LOOKS = re.compile(
    r"(rmbus (ps|show|nodes|status|heads|load|explain|logs|history|usage|service list)|squeue|sacct|cat|curl -s) ?"
)
_PATIENCE = 20
_END = "\0\n"


class Shell:
    def __init__(self, home, variables):
        self.home = home
        variables |= {"HOME": str(home), "USER": "alice", "LOGNAME": "alice", "TZ": "UTC", "COLUMNS": "200"}
        variables["PYTHONUNBUFFERED"] = "1"  # As on a terminal.
        variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._bash = subprocess.Popen(["bash"], cwd=home, env=variables, text=True, bufsize=1, **pipes)

    def type(self, line):
        if line.startswith("rmbus up"):
            return self._start_cluster(line)
        self._bash.stdin.write(f"(exit ${{code:-0}}); {{ {line}\n}} </dev/null; code=$?; printf '\\0\\n'\n")
        output = ""
        while not output.endswith(_END):
            output += (more := self._bash.stdout.readline())
            assert more, f"the shell has ended: {output}"
        output = output.removesuffix(_END).replace(str(self.home), "/home/alice")
        return re.sub(rf"\b{re.escape(socket.gethostname())}\b(  )?", _rename_host, output)

    def close(self):
        self._bash.communicate("kill $(jobs -p) 2>/dev/null; wait\n", timeout=60)

    def _start_cluster(self, line):
        """As if in another terminal, from which the reader pastes the `export` line."""
        self.type(f"touch .up; exec {line} >.up 2>&1 &")
        eventually(lambda: "rmbus is up" in self.type("cat .up") or not self.type("jobs -r"), 90)
        self.type('eval "$(grep ^export .up)"')
        return self.type("cat .up; rm .up")


def _rename_host(match):
    """In a table, the columns after it stay where they are."""
    return "pc".ljust(len(match[0])) if match[1] else "pc"


@contextmanager
def shell_for(page, broker, folder):
    with ExitStack() as stack:
        (home := folder / "home").mkdir()
        variables = environment(home / ".local/state")
        if page.stem not in ON_THEIR_OWN:
            site = Site(broker, folder)
            stack.callback(site.close, show_logs=False)
            http = f"http://127.0.0.1:{site.head(config=CONFIG).port}"
            stack.enter_context(real_agents(site, ["n1", "n2"], *AGENT, user="alice"))
            if page.stem in WITH_A_BACKUP:
                site.head("h2", CONFIG)
            variables |= {"RMBUS_BROKER": broker.url("alice"), "RMBUS_HTTP": http, "RMBUS_METRICS": f"{http}/metrics"}
        shell = Shell(home, variables)
        stack.callback(shell.close)
        yield shell


def disagreements(page, shell, patience=_PATIENCE):
    """Each command of the page whose real output is not what the page shows, with that output."""
    for step in steps(page):
        if isinstance(step, File):
            (path := shell.home / step.name).write_text(step.text)
            path.chmod(0o755)
            continue
        deadline = time.monotonic() + (patience if _LOOKS.match(step.line) else 0)
        while not agrees(step.output, real := shell.type(step.line)):
            if time.monotonic() > deadline:
                yield step, real
                break
            time.sleep(0.2)
