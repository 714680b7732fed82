"""The heads, the clocks and the nodes' cgroups."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rmbus.access.exposure import risks_of_listening
from rmbus.config.ranges import some_of
from rmbus.doctor.findings import Finding
from rmbus.messages.replies import HeadsReply, NodeOccupancy

_CLOCK_SLACK = 1


def check_heads(roster: HeadsReply) -> Iterator[Finding]:
    if len(roster.heads) == 1:
        yield Finding("heads", "warning", f"{roster.master} has no backup", "Run `rmbus head` on a second machine.")
    if len(versions := sorted({head.version for head in roster.heads})) > 1:
        yield Finding("heads", "warning", f"heads run rmbus {some_of(versions)}", "Finish the upgrade.")
    for head in roster.heads:
        host = head.http.removeprefix("https://").rpartition(":")[0].strip("[]")
        for risk in risks_of_listening(host, has_tls=head.http.startswith("https://")):
            yield Finding("heads", "warning", f"{head.name}: {risk.what}", risk.mend)
        for problem in head.problems:
            mend = "Free room on that disk, or let the head write there. It tries again by itself."
            yield Finding("heads", "problem", f"{head.name}: {problem}", mend)
        if head.warning:
            yield Finding("heads", "warning", f"{head.name}: {head.warning}", "Mend that head's file, or apply it.")
    for warning in roster.warnings:
        yield Finding("heads", "warning", warning, "Mend the rules file on every head.")


def check_clock(master_time: float, asked: float, answered: float) -> Finding:
    """The master read its clock between the other two times, which are this machine's."""
    ahead, behind = asked - master_time, master_time - answered
    if max(ahead, behind) <= _CLOCK_SLACK:
        return Finding("clocks", "ok", "this machine's clock agrees with the master's")
    return Finding(
        "clocks",
        "warning",
        f"this machine's clock is {max(ahead, behind):.0f} s {'ahead of' if ahead > 0 else 'behind'} the master's",
        "Run `timedatectl set-ntp true` on both. A head's time never goes back, so restart one that was ahead.",
    )


def check_nodes_limits(nodes: Sequence[NodeOccupancy]) -> Finding:
    if watched := [node.name for node in nodes if node.limits == "watchdog"]:
        return Finding(
            "cgroups",
            "warning",
            f"tasks have no cgroup, so only a watchdog limits memory and nothing limits CPU, on {some_of(watched)}",
            "Run rmbus-supervisor.service there. If it runs, try `rmbus doctor` there with the node's account.",
        )
    if limited := sum(node.limits == "cgroup" for node in nodes):
        return Finding("cgroups", "ok", f"all {limited} nodes that run tasks hold them in cgroups")
    return Finding("cgroups", "skipped", "no node runs tasks", "Start `rmbus agent` as root on each machine.")


def check_own_cgroups(mount: Path = Path("/sys/fs/cgroup")) -> Finding:
    try:
        controllers = (mount / "cgroup.controllers").read_text().split()
    except OSError:
        mend = "Boot it with systemd.unified_cgroup_hierarchy=1."
        return Finding("cgroups", "warning", f"this machine has no cgroup v2 at {mount}", mend)
    if missing := [name for name in ("memory", "cpu") if name not in controllers]:
        mend = "Boot it without cgroup_disable, and with cgroup_enable=memory. A container has to be given them."
        return Finding("cgroups", "warning", f"this machine's cgroups lack the controllers: {some_of(missing)}", mend)
    return Finding("cgroups", "ok", "this machine has cgroup v2, with the memory and cpu controllers")
