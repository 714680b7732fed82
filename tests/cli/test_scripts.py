"""Reading scripts, their #RMBUS lines, and lists of items."""

import os

import click
import pytest

from rmbus.cli.submit import submit

SCRIPT = """#!/bin/sh
# A sweep
#RMBUS --array 1-9:2 --memory 2GB   # why so much
#RMBUS --name "two words" --env A=x#y --env B=1 --tag a
#RMBUS --memory=4GB --tag b

true
#RMBUS --gpu 8
"""
SAVED = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines first": lambda text: f"\n \n{text}".encode(),
    "stray spaces and case": lambda text: text.replace("#RMBUS", "  # rmbus ").replace("\n", " \n").encode(),
}


@pytest.fixture
def parse(tmp_path):
    def parse(flag, data, *more):
        (tmp_path / "file").write_bytes(data)
        return submit.make_context("submit", [flag, str(tmp_path / "file"), *more]).params

    return parse


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_read_alike_however_they_were_saved(parse, save, capsys):
    read = parse("--script", save(SCRIPT), "argument")
    assert read["script"].startswith("#!/bin/sh") and "\r" not in read["script"] and read["command"][1] == "argument"
    assert [read[name] for name in ("indexes", "memory_mb", "name", "gpu")] == ["1-9:2", 4096, "two words", None]
    assert (read["extra"], read["tags"]) == ({"A": "x#y", "B": "1"}, ("a", "b"))
    assert "ignored below the first command" in capsys.readouterr().err
    assert parse("--each", save("a b\n\nrésumé\n"), "true")["items"] == ["a b", "résumé"]


def test_the_command_line_beats_the_script(parse):
    read = parse("--script", SCRIPT.encode(), "-n", "3", "--memory", "1GB", "--env", "B=2")
    assert (read["tasks"], read["indexes"], read["memory_mb"]) == (3, None, 1024)
    assert read["extra"] == {"A": "x#y", "B": "2"}


@pytest.mark.parametrize(
    ("command", "warns"), [("./job.sh", True), ("/bin/bash job.sh", True), ("cat job.sh", False), ("./pipe", False)]
)
def test_a_script_that_is_given_as_the_command_gets_a_warning(tmp_path, capsys, command, warns):
    (tmp_path / "job.sh").write_text(SCRIPT)
    os.mkfifo(tmp_path / "pipe")
    assert submit.make_context("submit", ["--chdir", str(tmp_path), *command.split()]).params["memory_mb"] is None
    assert ("read only with --script" in capsys.readouterr().err) == warns


def test_a_scripts_own_flags_need_two_dashes_before_them(parse):
    with pytest.raises(click.UsageError, match=r"--lr.*Put -- before"):
        parse("--script", SCRIPT.encode(), "--lr", "3")
    assert parse("--script", SCRIPT.encode(), "--", "--lr", "3")["command"][1:] == ("--lr", "3")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--memory lots", "Invalid value for '--memory'"),
        ("--memroy 1GB", "No such option"),
        ("--memory", "requires an argument"),
        ("-n 2 stray", "'stray' is not a flag"),
        ("--name 'open", "no closing quotation"),
        ("\u2013memory 1GB", "word processor's dash"),
        ("--name \u201ca b\u201d", "dash or quotes"),
        ("--gpu 1 \\", "start that with #RMBUS too"),
        ("--broker amqp://127.0.0.1", "only be given on the command line"),
    ],
)
def test_a_bad_directive_is_refused_with_its_line(parse, line, cause):
    with pytest.raises(click.UsageError, match=f"line 3: .*{cause}"):
        parse("--script", f"#!/bin/sh\n\n#RMBUS {line}\n".encode())


@pytest.mark.parametrize("flag", ["--script", "--each"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [("a\n".encode("utf-16"), "UTF-16"), ("a\né\n".encode("cp1252"), "line 2 is not UTF-8"), (b"a" * 2**20, "KiB")],
    ids=["utf-16", "cp1252", "large"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(parse, flag, data, cause):
    with pytest.raises(click.BadParameter, match=cause):
        parse(flag, data, "true")
