"""A parser either reads its input or refuses it with its own error. Each function here tries one input."""

import gzip
import io
import json
import math
from contextlib import redirect_stderr, suppress
from functools import partial

import click
from click.testing import CliRunner

from rmbus.cli import main
from rmbus.cli.submit import submit
from rmbus.client.inputs import read_items
from rmbus.config.ducc import import_ducc
from rmbus.config.errors import ConfigError
from rmbus.config.parse import parse_config, read_config_text
from rmbus.config.ranges import abbreviate, expand
from rmbus.config.rules import parse_rules, read_rules_text
from rmbus.config.units import parse_duration, parse_size
from rmbus.messages.indexes import Indexes
from rmbus.slurm import sbatch
from rmbus.slurm.errors import Failure
from rmbus.slurm.submission.dependencies import parse_dependencies
from rmbus.slurm.submission.directives import Directives
from rmbus.slurm.submission.scripts import read_batch_script
from rmbus.slurm.submission.submitting import Job
from rmbus.slurm.syntax import hostlists
from rmbus.slurm.syntax.features import Constraint
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.formats import by_letters, by_names, in_order
from rmbus.slurm.syntax.sizes import parse_gres, parse_memory
from rmbus.slurm.syntax.spans import parse_time_limit
from rmbus.slurm.syntax.tables import columns_named, table
from rmbus.slurm.syntax.times import parse_moment
from rmbus.slurm.views.accounting_fields import Entry
from rmbus.slurm.views.queue_fields import BY_LETTER, BY_NAME
from tests.config.test_ducc import SITE
from tests.fuzz import samples
from tests.fuzz.mutation import mutated_bytes, mutated_json, mutated_text
from tests.slurm.samples import SACCT_COLUMNS, some_job


def config(rng, folder):
    with suppress(ConfigError):
        read = parse_config(read_config_text(_spoiled(rng, folder / "rmbus.toml", samples.CONFIG)))
        assert parse_config(read.text) == read
        assert read.pool_of("far1", {"disk": "ssd"}) in read.pools


def rules(rng, folder):
    with suppress(ConfigError):
        read = parse_rules(read_rules_text(_spoiled(rng, folder / "rules", samples.RULES)))
        assert read.preview(rng.choice(["login1", "ci-7", "x.lab"]), "alice").ok


def ducc(rng, folder):
    for name, text in SITE.items():
        (folder / name).write_text(text)
    name = rng.choice([*SITE, "ducc.classes", "ducc.classes"])
    _spoiled(rng, folder / name, SITE[name])
    try:
        imported = import_ducc(folder)
    except ConfigError as error:
        assert error.key, "the error names no file"
    else:
        assert parse_config(imported.toml.encode().decode()).classes


def ranges(rng, _folder):
    text = mutated_text(rng, "login, n[01-16,20] r[1-2]n[8-11].lab")
    try:
        names = expand([text], most=5000)
    except ValueError as error:
        assert type(error) is ValueError
    else:
        assert len(names) <= 5000 and sorted(expand(abbreviate(names))) == sorted(names)


def host_lists(rng, _folder):
    try:
        names = hostlists.expand(mutated_text(rng, "login,n[08-11,20],n9,n9 r[1-2]n[099-101]"))
    except ValueError as error:
        assert type(error) is ValueError
    else:
        assert hostlists.expand(hostlists.compress(names)) == names
        assert sorted(hostlists.expand(hostlists.compress_sorted(names))) == sorted(names)


def batch_script(rng, folder):
    path = _spoiled(rng, folder / "job.sh", samples.BATCH_SCRIPT)
    with suppress(Failure), redirect_stderr(io.StringIO()):
        directives = Directives(sbatch.PARSER, text := read_batch_script(str(path), None))
        job = Job("sbatch", sbatch.PARSER.settle(directives.options))
        assert "\0" not in sbatch.own_fields(job, ["job.sh"], text)["script"]
        assert all(min(job.room.size_on_node(nodes).values()) > 0 for nodes in job.room.node_counts[:3])


def slurm_values(rng, _folder):
    parse, text = rng.choice(
        [
            (parse_dependencies, "afterok:7:8_2,afterany:9,singleton"),
            (Constraint, "(a100|v100)&!old"),
            (parse_gres, "gpu:a100:2,fpga"),
            (parse_memory, "4GB"),
            (parse_time_limit, "1-02:03:04"),
            (partial(parse_moment, now=1.8e9), rng.choice(["now+90minutes", "2027-01-31T16:00:00", "4:30pm 01/31/27"])),
        ]
    )
    with suppress(ValueError):
        parse(mutated_text(rng, text))


def slurm_formats(rng, _folder):
    """Whatever is accepted gives a line for each row, with no control character but those of the format itself."""
    job = some_job(name="a\x1b[2Jb")
    with suppress(ValueError):
        text = mutated_text(rng, "id %.18i|%9P %j%%.2t %10")
        assert len(list(by_letters(text, BY_LETTER, may_fit=True).lines([job], header=True))) == 2
    with suppress(ValueError):
        text = mutated_text(rng, "JobID,name:.12|,state:,tres-alloc:0")
        (line,) = by_names(text, BY_NAME).lines([job], header=False)
        assert "\x1b" in text or "\x1b" not in line
    with suppress(ValueError):
        assert in_order([job], mutated_text(rng, "P,-t,+i,S"), BY_LETTER) == [job]
    with suppress(ValueError):
        columns = columns_named(mutated_text(rng, "JobID,state%20, NodeList%-30,jobn,ALL"), SACCT_COLUMNS)
        lines = list(table(columns, [Entry(job, job, job.number)], Options()))
        assert len(lines) == 3 and all(line.isprintable() for line in lines)


def indexes(rng, _folder):
    try:
        read = Indexes.parse(mutated_text(rng, "1-99:2, 200,4-6"))
    except ValueError as error:
        assert type(error) is ValueError
    else:
        assert len(Indexes.parse(str(read))) == len(read) > 0


def script(rng, folder):
    path = _spoiled(
        rng, folder / "job.sh", "#!/bin/sh\n#RMBUS --memory 2GB --array=1-9 # why\n#RMBUS --env 'A=b c'\ntrue\n"
    )
    with suppress(click.UsageError), redirect_stderr(io.StringIO()):
        assert "\0" not in submit.make_context("submit", ["--script", str(path)]).params["script"]


def items(rng, folder):
    with suppress(ValueError), _spoiled(rng, folder / "items", "a.csv\n\n b c\n").open("rb") as file:
        assert all(each and each == each.strip() and "\n" not in each for each in read_items(file))


def units(rng, _folder):
    parse, text = rng.choice([(parse_size, "1.5 GiB"), (parse_size, "256MB"), (parse_duration, "1h30m 2.5s")])
    try:
        assert 0 <= parse(mutated_text(rng, text)) < math.inf
    except ValueError as error:
        assert type(error) is ValueError


def trace(rng, folder):
    path = _spoiled(rng, folder / "trace.swf", samples.TRACE)
    if rng.random() < 0.1:
        packed, path = gzip.compress(path.read_bytes(), mtime=0), folder / "trace.swf.gz"
        path.write_bytes(mutated_bytes(rng, packed))
    nodes = ["--nodes", "4:cpu=2,memory=4GB"]
    _simulate(path, *rng.choice([[], nodes, [nodes[0], mutated_text(rng, nodes[1])]]))


def scenarios(rng, folder):
    path = folder / "scenarios.json"
    path.write_text(json.dumps(mutated_json(rng, samples.SCENARIOS, ["n1", "a", "small", "default", "reserve"])))
    if rng.random() < 0.1:
        _spoiled(rng, path, path.read_text())
    _simulate(path)


def _simulate(*arguments):
    result = CliRunner().invoke(main, ["simulate", "--json", *map(str, arguments)], catch_exceptions=False)
    assert json.loads(result.stdout) is not None if result.exit_code == 0 else "Error: " in result.stderr


def _spoiled(rng, path, text):
    data = mutated_text(rng, text).encode()
    path.write_bytes(mutated_bytes(rng, data) if rng.random() < 0.1 else data)
    return path
