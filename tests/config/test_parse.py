import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from rmbus.cli.config import config as config_command
from rmbus.config import schema
from rmbus.config.errors import ConfigError
from rmbus.config.parse import MAX_CONFIG_BYTES, parse_config

MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")

SITE = """
[timing]
min_cycle = "1s"
[scheduler]
allotment = {memory = "1TB"}
[pools.late]
parent = "default"
nodes = ["Old[1-2]"]
[pools.early]
parent = "default"
search_order = 1
pattern = "old.*|new.*"
[pools.gpu]
quantum = "4GB"
labels = {accelerator = "yes"}
[pools.big-gpu]
parent = "gpu"
[classes.light]
inherits = "batch"
weight = 5
users = []
[classes.batch]
inherits = "base"
default = true
[classes.base]
abstract = true
users = ["ann"]
min_run_time = "2m"
[classes.service]
inherits = "base"
policy = "fixed_share"
default = true
[users.ann]
allotment = {gpu = 2}
"""


def test_an_empty_file_gives_one_pool_and_one_class():
    config = parse_config("")
    assert (list(config.pools), config.default_class("job").name) == (["default"], "normal")
    assert (config.timing.heartbeat, config.pools["default"].quantum_mb) == (5, 256)


def test_a_class_inherits_all_but_abstract_and_default():
    classes = parse_config(SITE).classes
    light = classes["light"]
    assert list(classes) == ["light", "batch", "service"]
    assert (light.weight, light.min_run_time, light.default) == (5, 120, False)
    assert light.permits("bo") and not classes["batch"].permits("bo")


def test_a_policy_brings_its_priority_and_preemption():
    service = parse_config(SITE).classes["service"]
    assert (service.priority, service.preemptable) == (5, False)


def test_each_kind_of_work_has_a_default_class():
    config = parse_config(SITE)
    names = [config.default_class(kind).name for kind in ("job", "service", "reservation")]
    assert names == ["batch", "service", "service"]


def test_only_fair_share_reaches_the_pools_below_and_in_search_order():
    config = parse_config(SITE)
    assert config.reach(config.classes["batch"]) == ("default", "early", "late")
    assert config.reach(config.classes["service"]) == ("default",)


def test_a_pool_has_the_quantum_of_its_top():
    pools = parse_config(SITE).pools
    assert (pools["big-gpu"].quantum_mb, pools["late"].quantum_mb) == (4096, 256)


@pytest.mark.parametrize(
    ("node", "labels", "pool"),
    [
        ("old1", {}, "late"),
        ("OLD2", {"accelerator": "yes"}, "late"),
        ("old3", {"accelerator": "yes"}, "early"),
        ("x", {"accelerator": "yes", "os": "linux"}, "gpu"),
        ("renew", {"accelerator": "no"}, "default"),
    ],
)
def test_a_listing_wins_and_then_the_first_match(node, labels, pool):
    assert parse_config(SITE).pool_of(node, labels) == pool


def test_a_users_allotment_replaces_the_general_one():
    config = parse_config(SITE)
    assert (config.allotment("ann"), config.allotment("bo")) == ({"gpu": 2}, {"memory_mb": 2**20})


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + SITE.replace("\n", "  \r\n\r\n"),
        SITE.replace('"base"', '" base "').replace("fixed_share", "FIXED-SHARE"),
        SITE.replace("[timing]", "[Timing]").replace("min_cycle", "Min-Cycle").replace("weight", "WEIGHT"),
    ],
    ids=["windows", "values", "keys"],
)
def test_a_file_as_people_type_it(typed):
    assert replace(parse_config(typed), text=SITE) == parse_config(SITE)


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        ("[timing", "", "not valid TOML"),
        ("timing.lease =\u00a0'1s'", "", "no-break space"),
        ("timming.lease = '1s'", "timming", "did you mean 'timing'"),
        ("timing = 3", "timing", "expected a table"),
        ("timing = {lease = '1s', Lease = '2s'}", "timing.Lease", "given twice"),
        ("timing.heartbeat = 5", "timing.heartbeat", "with a unit"),
        ("timing.heartbeat = nan", "timing.heartbeat", "with a unit"),
        ("timing.heartbeat = '0s'", "timing.heartbeat", "at least 50ms"),
        ("timing.heartbeat = '900d'", "timing.heartbeat", "at most 1h"),
        ("timing.node_stability = 0", "timing.node_stability", "a whole number >= 1"),
        ("access.admins = 'ops'", "access.admins", "expected a list"),
        ('access.admins = ["a\\u0007"]', "access.admins[0]", "control characters"),
        ("scheduler.quantum = 0", "scheduler.quantum", "from 1MB to 1TB"),
        ("pools.a.quantum = '2PB'", "pools.a.quantum", "from 1MB to 1TB"),
        ("[[pools]]", "pools", "named tables"),
        ("pools.''.nodes = []", "pools", "not a name"),
        ("pools.a.parent = 'Default'", "pools.a.parent", "did you mean 'default'"),
        ("pools = {a.parent = 'b', b.parent = 'a'}", "pools.a.parent", "a -> b -> a"),
        ("pools.a = {parent = 'default', quantum = '1GB'}", "pools.a.quantum", "top-level"),
        ("pools = {a.nodes = ['n[1-3]'], b.nodes = ['N3']}", "pools.b.nodes", "already in pool a"),
        ("pools = {a.nodes = ['a[1-99999]'], b.nodes = ['b[1-2]']}", "pools.b.nodes", "more than 100000"),
        ("pools.a.pattern = '('", "pools.a.pattern", "not a regular expression"),
        ("pools.a.pattern = '(?a)(?u)x'", "pools.a.pattern", "not a regular expression"),
        ("classes.a.weight = nan", "classes.a.weight", "expected a whole number"),
        ("classes.a.weight = 0", "classes.a.weight", ">= 1"),
        ("classes.a.initialization_cap = 99999999999999999999", "classes.a.initialization_cap", "<="),
        ("classes.a.policy = 'fairshare'", "classes.a.policy", "did you mean 'fair_share'"),
        ("classes.a = {policy = 'reserve', weight = 1}", "classes.a.weight", "only fair_share"),
        ("classes.a = {policy = 'reserve', preemptable = true}", "classes.a.preemptable", "never preempted"),
        ("classes = {b.inherits = 'a', a.pool = 'x'}", "classes.a.pool", "not defined"),
        ("classes.a.inherits = 'a'", "classes.a.inherits", "cycle"),
        ("classes.a.abstract = true", "classes", "every class is abstract"),
        ("classes.a = {abstract = true, default = true}", "classes.a.default", "abstract"),
        ("classes = {a.default = true, b.default = true}", "classes.b.default", "a is already the default"),
        ("classes.a.cap = '8GB'", "classes.a.cap", "expected a table"),
        ("classes.a.cap = {cpu = inf}", "classes.a.cap", "a number from 0 up"),
        ("classes.a.user_cap = {gpus = 2}", "classes.a.user_cap", "write `gpu`"),
        ("[users.ann.lee]", "users.ann.lee", "needs quotes"),
    ],
)
def test_an_error_names_the_key_and_the_cause(text, key, cause):
    with pytest.raises(ConfigError) as raised:
        parse_config(text)
    assert raised.value.key == key
    assert cause in raised.value.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (MAX_CONFIG_BYTES + 1), "longer than"),
        ("".join(f"[pools.p{n}]\n" for n in range(1001)), "the most is 1000"),
        ("[classes.c0]\n" + "".join(f"[classes.c{n + 1}]\ninherits = 'c{n}'\n" for n in range(999)), "32 deep"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=["bytes", "tables", "inheritance", "brackets"],
)
def test_limits(text, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(text)


@pytest.mark.parametrize(
    ("content", "status", "output"),
    [
        (SITE.encode("utf-8-sig"), 0, "Classes: light, batch, service."),
        (SITE.encode("utf-16"), 1, "save it as UTF-8"),
        (b'"\\u001b[2J" = 1', 1, "\\x1b[2J: unknown key"),
    ],
    ids=["valid", "utf-16", "control"],
)
def test_the_check_command(tmp_path, content, status, output):
    (tmp_path / "rmbus.toml").write_bytes(content)
    result = CliRunner().invoke(config_command, ["check", str(tmp_path / "rmbus.toml")])
    assert result.exit_code == status
    assert output in result.output
    result = CliRunner().invoke(config_command, ["check", "--json", str(tmp_path / "rmbus.toml")])
    assert json.loads(result.stdout)["ok"] == (status == 0)


def test_the_manual_has_every_key():
    keys = {key for table in schema.Table.__subclasses__() for key in table.__struct_fields__}
    assert [key for key in keys - set(schema.ConfigFile.__struct_fields__) if f"| `{key}` |" not in MANUAL] == []


def test_the_manuals_example_is_valid():
    assert "gpu" in parse_config(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]).pools
