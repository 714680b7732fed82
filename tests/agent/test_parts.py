import os
import sys
import types

import pytest

from rmbus.agent import health, logs, machine
from rmbus.agent.supervisor import output
from rmbus.agent.supervisor.cgroups import TaskGroup, delegated_group
from rmbus.agent.supervisor.channel import Terms
from rmbus.agent.supervisor.recipe import recipe_for
from rmbus.agent.supervisor.rooms import Rooms
from rmbus.agent.supervisor.spawning import Spawner
from rmbus.messages.orders import Launch, RoomOrder, TaskOrder


def test_output_keeps_its_latest_segments_and_says_where_it_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SEGMENT_BYTES", 4)
    stem = output.output_stem(tmp_path, "app.0.1", "stdout")
    writer = output.OutputWriter(stem)
    writer.write(b"abcdefghijklmnopqrstuv")
    writer.close()
    assert [output.read_output(stem, offset, 99) for offset in (0, 13, 22)] == [(8, b"ijkl"), (13, b"nop"), (22, b"")]


def test_a_task_id_cannot_name_a_path_outside_the_logs(tmp_path):
    with pytest.raises(ValueError, match="do not name"):
        output.output_stem(tmp_path, "../../etc.0.1", "stdout")


def test_pruning_takes_the_oldest_output_and_spares_running_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_FILES", 2)
    folder = tmp_path / "logs" / "app"
    folder.mkdir(parents=True)
    for task in range(3):
        (folder / f"{task}.1.stdout.0").touch()
        os.utime(folder / f"{task}.1.stdout.0", (0, folder.stat().st_mtime + task))
    logs.prune(tmp_path, {"app.0.1"})
    assert sorted(path.name[0] for path in folder.glob("*.0")) == ["0", "2"]


async def test_a_failing_check_or_a_full_disk_is_a_complaint(tmp_path, monkeypatch):
    assert await health.complaint(tmp_path, ["true"]) is None
    assert (
        await health.complaint(tmp_path, ["sh", "-c", "echo no fan; exit 2"])
        == "the health check exited with 2: no fan"
    )
    monkeypatch.setattr(health, "_LEAST_FREE_MB", 2**60)
    assert "free" in await health.complaint(tmp_path, [])


def test_gpus_are_counted_by_nvidias_library(monkeypatch):
    library = types.SimpleNamespace(nvmlInit=list, nvmlShutdown=list, nvmlDeviceGetCount=lambda: 4)
    monkeypatch.setitem(sys.modules, "pynvml", library)
    assert machine.capacity()["gpu"] == 4


@pytest.mark.parametrize(
    ("controllers", "others", "taken"), [("cpu memory", "", True), ("cpu", "", False), ("memory", "999999", False)]
)
def test_a_cgroup_is_taken_over_only_if_it_is_ours_and_has_memory(tmp_path, controllers, others, taken):
    base = tmp_path / "unit"
    base.mkdir()
    (tmp_path / "membership").write_text("0::/unit\n")
    (base / "cgroup.controllers").write_text(controllers)
    (base / "cgroup.procs").write_text(f"{os.getpid()}\n{others}")
    assert delegated_group(tmp_path, tmp_path / "membership") == (base if taken else None)


def test_a_tasks_cgroup_gets_its_size(tmp_path):
    (tmp_path / "cpu.max").touch()
    TaskGroup(tmp_path, set()).limit(256, 1.5)
    assert [(tmp_path / name).read_text() for name in ("memory.max", "cpu.max")] == [str(2**28), "150000 100000"]


def test_the_steps_of_a_job_share_its_cores_and_give_them_back(tmp_path):
    free, pinned = {0, 1, 2, 3}, []
    rooms = Rooms({}, free)
    (tmp_path / "cpuset.cpus").touch()
    for task in "abc":
        room = rooms.enter(task, RoomOrder("script", 1024, 2))
        TaskGroup(tmp_path, room.free_cores, room.cores).limit(256, 1)
        pinned.append((tmp_path / "cpuset.cpus").read_text())
    assert (pinned, free) == (["0", "1", "0,1"], {2, 3})
    for task in "abc":
        rooms.leave(task)
    assert free == {0, 1, 2, 3}


def test_a_cgroup_with_no_peak_or_no_files_at_all_can_still_be_read(tmp_path):
    group = TaskGroup(tmp_path, set())
    assert (group.peak_bytes(), group.out_of_memory(), group.cpu_seconds()) == (0, None, 0)
    (tmp_path / "memory.current").write_text("4096\n")
    assert group.peak_bytes() == 4096


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_failed_cgroup_join_is_named(tmp_path):
    recipe = recipe_for(TaskOrder("app.0.1"), Launch("me", ["true"], "/", {}, 0), Terms("me", 0, False), "mark", 1)
    recipe.group = TaskGroup(tmp_path / "gone", set())
    recipe.group.remove()
    spawned = Spawner().spawn(recipe)
    assert os.waitstatus_to_exitcode(os.waitpid(spawned.pid, 0)[1]) == 126
    assert os.read(spawned.failures, 1000) == b"can't join its cgroup: No such file or directory"
