"""The steps of docs/operations.md, from the release to this checkout and back: `make test-upgrade`.

The tests are the stages of one story, and run in order. Every task notes its start in one file, and most then wait
for the file `go`, so the notes show a task that was lost or run twice whatever rmbus itself says.
"""

import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from rmbus.version import VERSION
from tests.support.agents import supervisor_of
from tests.support.processes import eventually
from tests.upgrade.lab import NODES, Lab, build_release

pytestmark = pytest.mark.timeout(600)

WAIT = "until [ -e go ]; do sleep 0.5; done"


def noted(name, then=WAIT):
    return f'echo "{name} $RMBUS_TASK" >> starts; echo "{name} $RMBUS_TASK began"; {then}'


def starts(lab):
    return Counter((lab.work / "starts").read_text().splitlines())


def once_each(**sizes):
    return Counter(f"{name} {task}" for name, size in sizes.items() for task in range(size))


def heads(lab, version):
    return {each["name"]: (each["role"], each["version"]) for each in lab.ask(version, "heads")["heads"]}


def places(lab, version):
    return {node["name"]: sorted(each["id"] for each in node["allocations"]) for node in lab.ask(version, "nodes")}


def check_run_and_logs(lab, version, node):
    done = lab.run(version, "run", "--on", node, "--", "sh", "-c", "seq 20000; echo oh >&2; exit 7", check=False)
    assert (done.returncode, done.stdout.split(), "oh\n" in done.stderr) == (7, list(map(str, range(1, 20001))), True)
    assert sorted(lab.run(version, "logs", lab.ids["ended"]).stdout.splitlines()) == ["ended 0 began", "ended 1 began"]


@pytest.fixture(scope="module")
def lab(broker, tmp_path_factory):
    assert os.geteuid() == 0, "a node's own account runs tasks as their owners, so this test needs root"
    with tempfile.TemporaryDirectory(prefix="rmbus-upgrade-") as folder:
        Path(folder).chmod(0o755)
        lab = Lab(broker, build_release(tmp_path_factory.mktemp("release")), Path(folder))
        try:
            lab.make_accounts()
            yield lab
        finally:
            lab.close()


def test_the_release_runs_work_of_every_kind(lab):
    old = lab.old
    lab.start_head(old, "h1")
    eventually(lambda: lab.run(old, "heads", check=False).returncode == 0, 90)
    lab.start_head(old, "h2")
    for node in NODES:
        lab.start_agent(old, node)
    eventually(lambda: sum("limits" in node for node in lab.ask(old, "nodes")) == 2, 90)
    (lab.work / "starts").touch()
    (lab.work / "starts").chmod(0o666)
    service = ("service", "start", "--name", "web", "--memory", "64MB", "--grace", "1s", "--on", "n1")
    lab.ids = {
        "ended": lab.submit(old, noted("ended", "true"), "-n", 2),
        "array": lab.submit(old, noted("array"), "-n", 6, "--parallel", 2, "--on", "n2"),
        "gang": lab.submit(old, noted("gang"), "-n", 3, "--gang"),
        "service": lab.run(old, *service, "--", "sh", "-c", noted("service", "sleep 9999")).stdout.strip(),
        "reservation": lab.run(old, "reserve", "--memory", "64MB", "--on", "n1").stdout.strip(),
    }
    lab.ids["inside"] = lab.submit(old, noted("inside"), "--reservation", lab.ids["reservation"])
    lab.ids["queued"] = lab.submit(old, noted("queued"), "-n", 3, "--reservation", lab.ids["reservation"])
    lab.run(old, "wait", lab.ids["ended"])
    eventually(lambda: starts(lab) == once_each(ended=2, array=2, gang=3, service=1, inside=1), 60)
    lab.places, lab.starts = places(lab, old), starts(lab)
    lab.supervisors = {node: supervisor_of(lab.folder / node) for node in NODES}


def test_a_new_backup_runs_beside_the_old_master(lab):
    lab.run(lab.old, "backup", lab.folder / "before.backup", user="rmbus-head")
    term = lab.ask(lab.old, "heads")["term"]
    lab.stop("h2")
    lab.start_head(lab.new, "h2")
    eventually(lambda: heads(lab, lab.old) == {"h1": ("master", "0.1.0"), "h2": ("backup", VERSION)}, 60)
    check_run_and_logs(lab, lab.old, "n1")
    assert lab.ask(lab.old, "heads")["term"] == term


def test_the_old_master_hands_over_and_every_allocation_stays(lab):
    lab.stop("h1")
    assert heads(lab, lab.old)["h2"] == ("master", VERSION)
    lab.start_head(lab.new, "h1")
    eventually(lambda: heads(lab, lab.old).get("h1") == ("backup", VERSION), 60)
    assert (places(lab, lab.old), starts(lab)) == (lab.places, lab.starts)


@pytest.mark.parametrize("client", ["old", "new"])
def test_either_client_works_with_the_old_agents_and_accounts(lab, client):
    version = getattr(lab, client)
    check_run_and_logs(lab, version, "n1")
    for arguments in ("status", "load", "ps", f"show {lab.ids['array']}", f"explain {lab.ids['array']}"):
        lab.run(version, *arguments.split())


def test_an_old_node_drops_nothing_that_was_asked_for(lab):
    assert lab.run(lab.new, "run", "--on", "n1", "--", "sh", "-c", "umask", umask=0o027).stdout == "0027\n"
    lab.ids["filed"] = lab.submit(lab.new, noted("filed", "true"), "--output", "filed.out")
    for version in (lab.new, lab.old):
        eventually(lambda version=version: "output" in lab.run(version, "explain", lab.ids["filed"]).stdout)
    assert starts(lab) == lab.starts


def test_new_agents_take_over_the_old_supervisors(lab):
    for node in NODES:
        lab.stop(node)
        lab.start_agent(lab.new, node)
    for version, node in zip((lab.old, lab.new), NODES, strict=True):
        check_run_and_logs(lab, version, node)
    assert {node: supervisor_of(lab.folder / node) for node in NODES} == lab.supervisors
    assert (places(lab, lab.new), starts(lab)) == (lab.places, lab.starts)


def test_the_accounts_are_upgraded_and_keep_their_passwords(lab):
    lab.run(lab.new, "access", "upgrade", "--rabbitmqctl", lab.rabbitmqctl, user="ann")
    for version, node in zip((lab.new, lab.old), NODES, strict=True):
        check_run_and_logs(lab, version, node)


def test_the_work_ends_and_a_drained_node_gets_the_new_supervisor(lab):
    (lab.work / "go").touch()
    lab.run(lab.old, "wait", *(lab.ids[name] for name in ("array", "gang", "inside", "queued")))
    lab.run(lab.new, "vary", "off", "n2", "--drain", user="ann")
    eventually(lambda: not places(lab, lab.new)["n2"])
    lab.stop("n2")
    lab.stop_supervisor("n2")
    lab.start_agent(lab.new, "n2")
    lab.run(lab.new, "vary", "on", "n2", user="ann")
    lab.run(lab.new, "wait", lab.ids["filed"])
    assert (lab.work / "filed.out").read_text() == "filed 0 began\n"
    for version in (lab.old, lab.new):
        check_run_and_logs(lab, version, "n2")


def test_nothing_was_lost_and_nothing_ran_twice(lab):
    assert starts(lab) == once_each(ended=2, array=6, gang=3, service=1, inside=1, queued=3, filed=1)
    printed = lab.run(lab.new, "logs", lab.ids["array"]).stdout
    assert sorted(printed.splitlines()) == [f"array {task} began" for task in range(6)]
    assert {lab.ask(lab.new, "show", lab.ids[name])["status"] for name in ("service", "reservation")} == {"running"}


def test_going_back_to_the_backup(lab):
    old, file = lab.old, lab.folder / "before.backup"
    for name in (*NODES, "h1", "h2"):
        lab.stop(name)
    for name in ("h1", "h2"):
        shutil.move(lab.folder / name, lab.folder / f"{name}.aside")
    assert "upgrade" in lab.run(old, "restore", file, user="rmbus-head", check=False).stderr
    lab.broker.control("delete_queue", "rmbus.journal")
    lab.run(old, "restore", file, user="rmbus-head")
    lab.stop_supervisor("n2")  # It is the only one that was upgraded.
    for folder in list(lab.folder.glob("n?/logs/application_*")):
        if folder.name > lab.ids["queued"]:  # The last work before the backup.
            shutil.rmtree(folder)
    for name in ("h1", "h2"):
        lab.start_head(old, name)
    for node in NODES:
        lab.start_agent(old, node)
    eventually(lambda: lab.run(old, "heads", check=False).returncode == 0, 90)
    for node in NODES:
        check_run_and_logs(lab, old, node)
    lab.run(old, "wait", lab.ids["queued"])
    assert (lab.ask(old, "show", lab.ids["service"])["status"], starts(lab)["service 0"]) == ("running", 1)
