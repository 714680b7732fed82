"""From a script and its flags to a submission, with no cluster. The expected values are Slurm 22.05's."""

import shlex
from datetime import datetime

import pytest

from rmbus.messages.dependencies import After, Dependencies
from rmbus.messages.indexes import Indexes
from rmbus.slurm import sbatch
from rmbus.slurm.errors import Failure
from rmbus.slurm.start import run
from rmbus.slurm.submission.checking import checked_submission
from rmbus.slurm.submission.dependencies import parse_dependencies
from rmbus.slurm.submission.directives import Directives
from rmbus.slurm.submission.exports import exported
from rmbus.slurm.submission.room import Room
from rmbus.slurm.submission.scripts import read_batch_script
from rmbus.slurm.submission.variables import array_variables
from rmbus.slurm.syntax.features import Constraint, features_of
from rmbus.slurm.syntax.flags import Options
from rmbus.slurm.syntax.times import parse_moment


def directives(text):
    return dict(Options(Directives(sbatch.PARSER, f"#!/bin/sh\n{text}\ntrue\n#SBATCH -J late").options))


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("#SBATCH -J a -c2 # -n3\n\n# Note\n##SBATCH -c3\n#SBATCH --job=b", {"cpus-per-task": "2", "job-name": "b"}),
        ("#SBATCH --comment='a # $b'\"c 'd\"#e", {"comment": "a # $bc 'd"}),
        ("#SBATCH\t-t\t5  \n#SBATCH\n #SBATCH -t 6\n#SBATCH-H", {"time": "5", "hold": ""}),
        ("#SBATCH -J\n#SBATCH next", {"job-name": "next"}),
        (r"#SBATCH -o a\#b --tasks-per-node 2", {"output": "a#b", "ntasks-per-node": "2"}),
    ],
)
def test_directives(text, flags):
    assert directives(text) == flags


@pytest.mark.parametrize(
    "saved", [b"#!/bin/sh\r\n#SBATCH -H\r\n", b"\xef\xbb\xbf#!/bin/sh\n#SBATCH -H\n", b" #!/bin/sh\r#SBATCH -H\r"]
)
def test_a_script_is_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "job").write_bytes(saved)
    assert read_batch_script("job", str(tmp_path)) == "#!/bin/sh\n#SBATCH -H\n"


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("-t soon", 255, "error: Invalid --time specification (line 2)"),
        ("--mem 1.5G", 255, "Invalid --mem specification (line 2)"),
        ("--mem 1G --mem-per-cpu 1G", 1, "are mutually exclusive. (line 2)"),
        ("-n 0", 1, 'Invalid numeric value "0" for --ntasks. (line 2)'),
        ("-N 2-1", 255, "Maximum node count 1 is less than minimum node count 2 (line 2)"),
        ("-a 5-1", 1, "Batch job submission failed: Invalid job array specification"),
        ("-d afterok:", 1, "Batch job submission failed: Job dependency problem"),
        ("-G x", 1, "Invalid generic resource (gres) specification"),
        ("--cpus-per-gpu=2", 1, "--cpus-per-gpu needs GPUs, and none are asked for (line 2)"),
        ("-w n[1", 1, "Invalid node name specified"),
        ("--export-file=/no/such", 1, "--export-file: /no/such: No such file or directory (line 2)"),
        ("stray", 255, "Invalid directive found in batch script: stray (line 2)"),
        ("--no-such", 255, "unrecognized option '--no-such' (line 2)"),
        ("-J 'a", 1, "Unmatched `'` in [ -J 'a] (line 2)"),
        ("--licenses=a", 255, "--licenses is not supported by rmbus"),
        ("-m plane=2 -N2 -n8", 255, "--distribution=plane=2 is not supported by rmbus"),
        ("-d after:7+5", 255, "--dependency=after:7+5 is not supported by rmbus"),
        ("-w n1 -N2", 255, "--nodes=2 is not supported by rmbus"),
        ("hetjob", 255, "hetjob is not supported by rmbus"),
        ("\n#PBS -N a", 255, "#PBS (line 3) is not supported by rmbus"),
    ],
)
def test_a_bad_directive_is_named(line, code, said, tmp_path, capsys):
    (tmp_path / "job").write_text(f"#!/bin/sh\n#SBATCH {line}\n")
    assert run("sbatch", [str(tmp_path / "job")]) == code
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "fields", "said"),
    [
        ("-J a", {"name": "a\nb"}, "Invalid --job-name specification: it has a character that is not allowed"),
        ("-t 1", {"time_limit": 1e10}, "Invalid --time specification: it is past rmbus's limit of 1000000000"),
        ("-A a --comment " + "c" * 1001, {"notes": {"comment": "c" * 1001}}, "Invalid --comment specification"),
        ("-o d/", {"output": "d/"}, "Invalid --output specification: it names a folder"),
        ("--wrap a", {"script": "#!/bin/sh\n\udcff"}, "An argument or a name is not UTF-8 text"),
    ],
    ids=range(5),
)
def test_a_value_past_a_limit_is_named_by_its_flag(flags, fields, said):
    with pytest.raises(Failure, match=said):
        checked_submission({"command": ["true"]} | fields, sbatch.PARSER.parse(flags.split())[0])


def room(flags):
    return Room.read(sbatch.PARSER.parse(shlex.split(flags))[0])


@pytest.mark.parametrize(
    ("flags", "nodes", "ranks", "size"),
    [
        ("", (1, 1), 1, (1, 1024, 0)),
        ("-N2 -n3 -c2 --mem-per-cpu=100", (2, 2), 3, (4, 400, 0)),
        ("-N2 -n1 --mem 100K", (1, 1), 1, (1, 1, 0)),
        ("-n5 --ntasks-per-node=2 --mem=2gb", (3, 3), 5, (2, 2048, 0)),
        ("-N2-4 --ntasks-per-node=2 --gres=gpu", (2, 4), 4, (2, 2048, 1)),
        ("-n6 --mem=1G", (1, 6), 6, (6, 1024, 0)),
        ("-G4 --cpus-per-gpu=2 --mem-per-gpu=1G", (1, 4), 1, (8, 4096, 4)),
        ("-G4 --gpus-per-node=2", (2, 2), 2, (1, 1024, 2)),
        ("-N2 -n4 --gpus-per-task=a100:1", (2, 2), 4, (2, 2048, 2)),
        ("--gres=gpu:2 --ntasks-per-gpu=2", (1, 1), 4, (4, 4096, 2)),
        ("-N1 -n8 -O --mincpus=2", (1, 1), 8, (2, 2048, 0)),
        ("-w n[1-3]", (3, 3), 3, (1, 1024, 0)),
    ],
)
def test_each_node_gets_what_the_fullest_needs(flags, nodes, ranks, size):
    asked = room(flags)
    fields = asked.fields(asked.node_counts[0])
    assert (asked.node_counts[0], asked.node_counts[-1], fields["ranks"]) == (*nodes, ranks)
    assert tuple(fields["resources"].get(name, 0) for name in ("cpu", "memory_mb", "gpu")) == size


def test_only_tasks_with_sizes_of_their_own_lie_on_any_nodes():
    flags = ("-n4 -c2 --mem-per-cpu=1 --gpus-per-task=1", "-n4 --mem=1", "-n4 --exclusive", "-n4 -N2", "-n1")
    assert [room(each).is_loose for each in flags] == [True, False, False, False, False]


def test_a_distribution_matters_only_for_several_tasks_on_each_of_several_nodes():
    flags = ("-N2 -n3", "-n4", "-N1-2 --ntasks-per-node=2", "-N1 -n4", "-N4", "-n2", "")
    assert [room(each).may_mix_ranks for each in flags] == [True] * 3 + [False] * 4


def test_memory_on_the_command_line_beats_another_kind_in_the_script():
    given = Directives(sbatch.PARSER, "#SBATCH --mem=1G").options + sbatch.PARSER.read(["--mem-per-cpu=5"])[0]
    assert Room.read(Options(given)).memory == ("mem-per-cpu", 5)


def test_dependencies():
    after = [After("7"), After("8.2"), After("9", "failure"), After("10", "end")]
    assert parse_dependencies("afterok:7:8_2,afternotok:9_*,10,singleton") == Dependencies(after, False, True, True)
    assert parse_dependencies("after:1?after:2", keep_waiting=False).any_one


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("now+90", "2027-03-10T12:01:30"),
        ("now+2hours", "2027-03-10T14:00:00"),
        ("teatime", "2027-03-10T16:00:00"),
        ("11:30", "2027-03-11T11:30:00"),
        ("1:05 PM", "2027-03-10T13:05:00"),
        ("tomorrow", "2027-03-11T00:00:00"),
        ("2027-04-01T08:00", "2027-04-01T08:00:00"),
        ("04/01/28-08:00:05", "2028-04-01T08:00:05"),
        ("noon 0102", "2028-01-02T12:00:00"),
    ],
)
def test_times(text, moment):
    assert parse_moment(text, datetime(2027, 3, 10, 12).timestamp()) == datetime.fromisoformat(moment).timestamp()


def test_constraints():
    features = features_of({"gpu": "a100", "ib": "yes"})
    texts = ("a100&ib", "v100|a100", "ib&!a100", "a100|v100&old", "a100|(v100&old)")
    assert [Constraint(each).is_met_by(features) for each in texts] == [True, True, False, False, True]
    for text in ("a&", "(a", "a b", "a)"):
        with pytest.raises(ValueError, match=r"missing|not closed|out of place"):
            Constraint(text)


@pytest.mark.parametrize(
    ("choice", "values"),
    [("ALL", "1 2"), ("ALL,B=3", "1 3"), ("B=3,ALL", "1 2"), ("A", "1 -"), ("NONE", "- -"), ("'B=x,y'", "- x,y")],
)
def test_exports(choice, values, monkeypatch):
    monkeypatch.setenv("A", "1")
    monkeypatch.setenv("B", "2")
    assert " ".join(exported(choice).get(name, "-") for name in "AB") == values


def test_the_step_of_an_array_is_1_unless_its_indexes_are_even():
    steps = [
        array_variables(Indexes.parse(each))["SLURM_ARRAY_TASK_STEP"] for each in ("2-8:3", "1,3,5", "1-5:2,8", "4")
    ]
    assert steps == ["3", "2", "1", "1"]


def test_a_script_needs_its_first_line(tmp_path):
    (tmp_path / "job").write_text("#SBATCH -H\ntrue\n")
    with pytest.raises(Failure, match="For instance: #!/bin/sh"):
        read_batch_script(str(tmp_path / "job"), None)
