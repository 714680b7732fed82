"""The layouts are those that Slurm 22.05 prints."""

import shlex

import pytest

from rmbus.slurm.sinfo import PARSER, Table
from rmbus.slurm.syntax.hostlists import natural_order
from rmbus.slurm.views.nodes import Node, partitions_of
from tests.support.farm import TIMING, Farm

CONFIG = f"""{TIMING}
[pools.gpu]
parent = "default"
nodes = ["g1"]
[pools.spare]
nodes = ["s1"]
[classes]
normal = {{default = true}}
accelerated = {{pool = "gpu", max_run_time = "36h"}}
empty = {{pool = "spare"}}
"""


@pytest.fixture(scope="module")
def sinfo():
    """n1 is full, n2 is partly in use and drains, n9 is off, and n10 and g1 are idle."""
    farm = Farm(CONFIG, nodes=0)
    for name in ("n1", "n2", "n9", "n10"):
        farm.add_agent(name, {"memory_mb": 8192, "cpu": 4})
    farm.add_agent("g1", {"memory_mb": 16384, "cpu": 8, "gpu": 2})
    farm.submit(nodes=["n1"], resources={"cpu": 4})
    farm.submit(nodes=["n2"], resources={"cpu": 0.5})
    assert farm.change("vary_off", "head", nodes=["n2"], reason="fan", deadline="1d").ok
    assert farm.change("vary_off", "head", nodes=["n9"], reason="disk").ok
    nodes = sorted(map(Node, farm.ask("query_occupancy").nodes), key=lambda node: natural_order(node.name))
    partitions = partitions_of(farm.ask("query_load").classes, nodes)
    return lambda flags: Table(PARSER.parse(shlex.split(flags))[0]).lines(partitions)


def test_a_class_has_a_row_for_each_state_of_its_nodes(sinfo):
    assert sinfo("") == [
        "PARTITION   AVAIL  TIMELIMIT  NODES  STATE NODELIST",
        "normal*        up   infinite      1   drng n2",
        "normal*        up   infinite      1  alloc n1",
        "normal*        up   infinite      2   idle g1,n10",
        "normal*        up   infinite      1   down n9",
        "accelerated    up 1-12:00:00      1   idle g1",
        "empty          up   infinite      0    n/a ",
    ]


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("-s -p normal", ["normal*      up   infinite          2/2/1/5 g1,n[1-2,9-10]"]),
        (
            "-N -t idle",
            [
                "g1             1     normal* idle  ",
                "g1             1 accelerated idle  ",
                "n10            1     normal* idle  ",
            ],
        ),
        ("-o '%D %C'", ["5 5/12/7/24"]),
        ("-o '%c %m'", ["4+ 8192+"]),
        ("-e -o '%c %N' -S -c", ["8 g1", "4 n[1-2,9-10]"]),
        ("-o '%G %D' -S G", ["(null) 4", "gpu:2 1"]),
        ("-R -o '%E %u %T %N'", ["fan head draining n2", "disk head down n9"]),
        ("-t alloc -o %N", ["n[1-2]"]),
        ("-t mix,down -o %N", ["n9"]),
        ("-t 'allocated&drain' -O nodehost:4,allocmem:.6,statecomplete:.12", ["n2    1024 mixed+drain"]),
        ("-d -p empty -o '%R %D %t'", ["empty 0 n/a"]),
        ("-p none", []),
    ],
)
def test_nodes_are_chosen_and_grouped_by_the_flags(sinfo, flags, rows):
    assert sinfo(f"-h {flags}") == rows


@pytest.mark.parametrize(
    ("flags", "cause"), [("-t busy", "Bad state string"), ("-S q", "sort"), ("-n 'n[1'", "bracket")]
)
def test_a_wrong_flag_is_named(sinfo, flags, cause):
    with pytest.raises(ValueError, match=cause):
        sinfo(flags)


def test_one_partition_needs_no_configuration(slurm):
    assert slurm.output("sinfo -o '%P %G %N'").splitlines() == ["PARTITION GRES NODELIST", "normal* gpu:2 n[1-2]"]
