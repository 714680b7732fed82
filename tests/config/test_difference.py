import pytest

from rmbus.config.difference import differences
from rmbus.config.parse import parse_config


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("timing.lease = '2000ms' # the same", "", []),
        ("", "timing.restart_grace = '30d'", ["timing.restart_grace: 5m -> 30d"]),
        ("", "access.admins = ['ops']", ["access.admins: [] -> [ops]"]),
        ("", "[classes.batch]", ["classes.normal: removed", "classes.batch: added"]),
        ("", "classes.normal.min_run_time = '1m'", ["classes.normal.min_run_time: 0s -> 1m"]),
        ("", "classes.normal.preemptable = false", ["classes.normal.preemptable: true -> false"]),
        ("", "scheduler.allotment = {memory = '2TB'}", ["scheduler.allotment: none -> 2 TB"]),
        ("users.a.cap = {cpu = 1}", "users.a.cap = {cpu = 1, gpu = 0}", ["users.a.cap: 1 cpu -> 1 cpu, 0 gpu"]),
        ("pools.a.quantum = '16GB'", "pools.a.quantum = '16385MB'", ["pools.a.quantum: 16 GB -> 16385 MB"]),
        ("pools.a.labels = {os = 'x'}", "[pools.a]", ["pools.a.labels: {os=x} -> {}"]),
        ("pools.a.nodes = ['n[1-20]']", "pools.a.nodes = ['n[1-19],x']", ["pools.a.nodes: added [x]; removed [n20]"]),
        (
            "pools = {a.pattern = 'a.*', b.pattern = '.*'}",
            "pools = {b.pattern = '.*', a.pattern = 'a.*'}",
            ["pools: order of matching [a, b] -> [b, a]"],
        ),
    ],
)
def test_differences(old, new, lines):
    assert differences(parse_config(old), parse_config(new)) == lines
