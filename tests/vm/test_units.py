"""The shipped units under systemd. One machine runs the head, the agent and the supervisor."""

import json
import time
import uuid
from contextlib import suppress

import pytest

from tests.support.processes import eventually
from tests.support.secured import make_certificate
from tests.support.wire import Wire
from tests.vm.machine import booted

pytestmark = pytest.mark.timeout(1500)  # The machine is emulated, and slow.
PATIENCE = 400
GROUP = "/sys/fs/cgroup/system.slice/rmbus-supervisor.service"


class Lab:
    def __init__(self, machine, broker):
        self.sh, self.holds = machine.sh, machine.holds
        self._wires = {user: Wire(broker.url(user)) for user in ("alice", "bob")}

    def _call(self, request, queue="rmbus.apps", user="alice"):
        """The emulated head can stall for so long that it loses a request, so this sends it again, as clients do."""
        wire, name = self._wires[user], uuid.uuid4().hex

        def answered():
            wire.send(request, queue, message_id=name, correlation_id=name)
            with suppress(AssertionError):
                return wire.raw_reply(name)

        return json.loads(eventually(answered, PATIENCE)[1])

    def wait_until(self, condition):
        self.sh(f"end=$(($(date +%s) + {PATIENCE})); until {condition}; do [ $(date +%s) -lt $end ]; sleep 2; done")

    def wait_for_node(self, limits):
        def is_ready():
            nodes = self._call({"type": "query_occupancy"}, "rmbus.admin")["nodes"]
            return any(node.get("limits") == limits for node in nodes)

        eventually(is_ready, PATIENCE)

    def submit(self, script, user="alice", memory_mb=256, cpu=1, **fields):
        request = {"type": "submit", "command": ["bash", "-c", script], "folder": f"/home/{user}", **fields}
        reply = self._call(request | {"resources": {"memory_mb": memory_mb, "cpu": cpu}}, user=user)
        assert reply["ok"], reply
        return reply["id"]

    def cancel(self, app):
        assert self._call({"type": "cancel", "id": app})["ok"]
        return self.end_of(app)

    def end_of(self, app):
        """Its last attempt."""

        def ended():
            time.sleep(0.3)
            found = self._call({"type": "query_app", "id": app})["app"]
            return found.get("ended") and found

        return max(eventually(ended, PATIENCE)["tasks"], key=lambda task: task["attempt"])

    def run(self, script, **fields):
        return self.end_of(self.submit(script, **fields))

    def output_of(self, script, **fields):
        path = f"/tmp/{uuid.uuid4().hex}"
        task = self.run(f"exec > {path} 2>&1; {script}", **fields)
        assert task["exit_code"] == 0, (task, self.sh(f"cat {path} || true"))
        return self.sh(f"cat {path}").split()

    def start(self, script, **fields):
        """Returns once it runs, with its id and its pid."""
        path = f"/tmp/{uuid.uuid4().hex}"
        app = self.submit(f"echo $$ > {path}; {script}", **fields)
        self.wait_until(f"[ -s {path} ]")
        return app, self.sh(f"cat {path}")


@pytest.fixture(scope="module")
def running_lab(broker, tmp_path_factory):
    with booted(tmp_path_factory.mktemp("vm"), broker) as machine:
        machine.sh("systemctl start rmbus-head rmbus-agent")
        lab = Lab(machine, broker)
        try:
            lab.wait_until("journalctl -u rmbus-agent | grep -q '\"reporting\"'")
            lab.wait_for_node("cgroup")
        finally:
            print(machine.sh("journalctl -n 60 -u 'rmbus-*'"))
        yield lab


@pytest.fixture
def lab(running_lab):
    yield running_lab
    print(running_lab.sh("journalctl -n 30 -u rmbus-agent -u rmbus-supervisor"))


@pytest.fixture(scope="module")
def nfs(running_lab):
    """Alice's private folder, from a server that squashes root."""
    running_lab.sh("""
        mkdir -p /srv/homes /nfs
        install -d -o alice -m 700 /srv/homes/alice
        echo '/srv/homes 127.0.0.1(rw,root_squash,no_subtree_check,fsid=0)' > /etc/exports
        exportfs -r
        timeout 200 mount -t nfs4 -o hard,noac 127.0.0.1:/ /nfs
    """)
    return "/nfs/alice"


def test_the_head_serves_from_its_sandbox(lab):
    get = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9780/readyz').status)"
    assert lab.sh(f'python3 -c "{get}"') == "200"
    assert lab.sh("ps -o uid= -p $(systemctl show -P MainPID rmbus-head)") != "0"


@pytest.mark.parametrize("user", ["alice", "bob"])
def test_a_task_runs_as_its_user_with_no_capabilities(lab, user):
    script = "id -un; id -Gn; stat -c %U $TMPDIR; grep CapEff /proc/self/status"
    assert lab.output_of(script, user=user) == [user, user, user, "CapEff:", "0" * 16]


def test_systemds_default_limits_do_not_reach_a_task(lab):
    seen = lab.output_of("umask; ulimit -l; ulimit -s; ulimit -n", umask=0o027, limits={"stack": -1, "nofile": 200_000})
    assert seen == ["0027", "unlimited", "unlimited", "200000"]


def test_the_kernel_kills_a_task_over_its_memory_and_no_other(lab):
    bystander, pid = lab.start("sleep 600")
    task = lab.run("python3 -c 'b\"x\" * 2**29'")
    assert (task["cause"], task["exit_code"], task["peak_memory_mb"]) == ("memory", 137, 256)
    assert lab.holds(f"kill -0 {pid}")
    lab.cancel(bystander)


def test_the_page_cache_kills_no_task(lab):
    assert lab.run("head -c 400M /dev/zero > big; cat big > /dev/null; rm big")["exit_code"] == 0


def test_the_machines_own_oom_killer_is_not_blamed_on_the_task(lab):
    app, _ = lab.start("echo 1000 > /proc/self/oom_score_adj; touch chosen; sleep 600")
    lab.wait_until("[ -e /home/alice/chosen ]")
    lab.sh("echo f > /proc/sysrq-trigger")
    task = lab.end_of(app)
    assert (task["cause"], task["exit_code"]) == ("exited", 137)
    assert "the node ran out of memory" in task["message"]


def test_whole_cores_are_pinned_and_a_part_of_one_is_a_quota(lab):
    first, pid = lab.start("sleep 600")
    count, _, core = lab.output_of("nproc; grep Cpus_allowed_list /proc/self/status")
    assert (count, {core, lab.sh(f"grep Cpus_allowed_list /proc/{pid}/status").split()[1]}) == ("1", {"0", "1"})
    lab.cancel(first)
    assert lab.output_of("nproc", cpu=2) == ["2"]
    assert lab.output_of("cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cpu.max", cpu=0.5) == ["50000", "100000"]


def test_a_task_leaves_no_process_folder_or_cgroup(lab):
    script = (
        "(env -i setsid sh -c 'trap \"\" TERM; exec sleep 600' &); mkdir $TMPDIR/a; touch $TMPDIR/a/b; echo $TMPDIR"
    )
    (scratch,) = lab.output_of(script, user="bob")
    assert not lab.holds("pgrep -u bob sleep")
    lab.wait_until(f"[ ! -e {scratch} ] && ! ls -d {GROUP}/task-*")


def test_a_refusal_by_the_cgroups_is_named(lab):
    lab.sh(f"echo 0 > {GROUP}/cgroup.max.descendants")
    try:
        task = lab.run("true")
    finally:
        lab.sh(f"echo max > {GROUP}/cgroup.max.descendants")
    assert (task["cause"], "cgroup" in task["message"]) == ("unstartable", True), task


def test_a_task_survives_restarts_of_the_agent_and_the_head_and_a_reload(lab):
    app, _ = lab.start("until [ -e go ]; do sleep 1; done; exit 7")
    lab.sh("systemctl daemon-reload; systemctl restart rmbus-agent rmbus-head; touch /home/alice/go")
    lab.wait_until(
        "journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID rmbus-agent) | grep -q '\"reporting\"'"
    )
    task = lab.end_of(app)
    assert (task["attempt"], task["exit_code"]) == (1, 7)


@pytest.mark.parametrize("verb", ["restart", "kill --kill-whom=main --signal=KILL"])
def test_a_task_ends_with_its_supervisor_and_runs_again(lab, verb):
    app, pid = lab.start("[ $RMBUS_ATTEMPT = 2 ] || exec sleep 600")
    lab.sh(f"systemctl {verb} rmbus-supervisor")
    task = lab.end_of(app)
    assert (task["attempt"], task["exit_code"]) == (2, 0)
    assert not lab.holds(f"kill -0 {pid}")
    lab.wait_for_node("cgroup")


def test_a_logout_spares_shared_memory_with_the_shipped_setting(lab):
    def survives_logout():
        lab.run("touch /dev/shm/mine")
        lab.sh("systemd-run --wait --uid=alice --property=PAMName=login true")
        lab.wait_until("! loginctl show-user alice")
        return lab.holds("[ -e /dev/shm/mine ]")

    assert not survives_logout()
    assert lab.holds("journalctl -u rmbus-agent | grep RemoveIPC=no")
    lab.sh("install -D /opt/rmbus/logind.conf /etc/systemd/logind.conf.d/rmbus.conf; systemctl restart systemd-logind")
    assert survives_logout()


def test_a_task_starts_in_a_private_folder_that_root_cannot_enter(lab, nfs):
    assert not lab.holds(f"cd {nfs}")
    task = lab.run("pwd", folder=nfs, output="logs/out")
    assert task["exit_code"] == 0, task
    assert lab.sh("cat /srv/homes/alice/logs/out") == nfs


def test_a_hung_mount_blocks_only_its_own_task_which_can_be_cancelled(lab, nfs):
    lab.sh("systemctl stop nfs-server")
    hung = lab.submit("true", folder=f"{nfs}/anywhere")
    lab.wait_until("ps -u alice -o stat= | grep -q D")
    assert lab.output_of("echo fine", user="bob") == ["fine"]
    assert lab.cancel(hung)["exit_code"] == 143
    lab.sh("umount --lazy --no-canonicalize --internal-only /nfs")


def test_the_head_serves_tls_with_a_key_that_only_root_can_read(lab, tmp_path):
    make_certificate(tmp_path)
    lab.sh(f"""
        umask 077
        echo '{(tmp_path / "cert.pem").read_text()}' > /etc/rmbus/head.pem
        echo '{(tmp_path / "key.pem").read_text()}' > /etc/rmbus/head.key
        install -D -m 644 /opt/rmbus/tls.conf /etc/systemd/system/rmbus-head.service.d/tls.conf
        systemctl daemon-reload; systemctl restart rmbus-head
    """)
    get = "import urllib.request as r; r.urlopen('https://127.0.0.1:9780/readyz')"
    lab.wait_until(f'SSL_CERT_FILE=/etc/rmbus/head.pem python3 -c "{get}"')


def test_a_cgroup_that_was_not_delegated_is_left_alone(lab):
    lab.sh("""
        sed -i s/Delegate=yes/Delegate=no/ /etc/systemd/system/rmbus-supervisor.service
        systemctl stop rmbus-supervisor; systemctl daemon-reload; systemctl start rmbus-supervisor
    """)
    lab.wait_for_node("watchdog")
    assert lab.run("python3 -c 'x = b\"x\" * 2**29; import time; time.sleep(600)'")["cause"] == "memory"
    assert not lab.holds(f"[ -e {GROUP}/supervisor ]")
