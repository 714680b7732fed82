"""Scripts, arrays and reruns on real nodes."""

import json
import sys


def test_a_script_from_windows_is_copied_and_runs_with_its_flags(day, tmp_path):
    script = tmp_path / "job.sh"
    text = '#!/bin/sh\n#RMBUS --array 3,7 --memory 64MB --env A=1 --env B=1\nprintf "$RMBUS_TASK $A$B $1 ${0##*/}"\n'
    script.write_text(text, encoding="utf-8-sig", newline="\r\n")
    done = day.run("run", "--label-lines", "--env", "B=2", "--script", script, "two words")
    assert sorted(done.stdout.splitlines()) == ["3: 3 12 two words job.sh", "7: 7 12 two words job.sh"]


def test_a_task_for_each_line_and_one_of_them_by_itself(day, tmp_path):
    (tmp_path / "seconds").write_text("0\n\n 600 \n")
    app = day.submit("--each", tmp_path / "seconds", "--note", "account=lab", "sh", "-c", 'echo "$0"; sleep "$0"')
    day.wait_for(f"{app}.0", "succeeded")
    assert day.wait_for(f"{app}.1", "running")["item"] == "600"
    assert day.run("logs", f"{app}.0").stdout == "0\n"
    day.output("cancel", f"{app}.1")
    assert day.wait_for(app, "cancelled")["cancelled_tasks"] == "1"
    assert json.loads(day.output("history", app, "--json"))[0]["notes"] == {"account": "lab"}


def test_show_gives_the_end_of_a_long_file_of_output(day, tmp_path):
    app = day.submit("--output", tmp_path / "out", "sh", "-c", "seq 1000000; printf '1%%\\r9%%\\n\\033[2J' >&2; exit 3")
    day.wait_for(app, "failed")
    assert "    1000000\n    9%\n    \\x1b[2J\n" in day.output("show", app)


def test_a_pipeline_goes_on_once_its_tasks_are_rerun_with_more_memory(day, tmp_path):
    (sweep_script := tmp_path / "sweep.sh").write_text(
        f"""#!/bin/sh
#RMBUS --array 1-200 --memory 64MB --cpu 0.5
echo "$RMBUS_TASK" >> starts
if [ $((RMBUS_TASK % 50)) = 0 ]; then
    echo "loading a large model" >&2
    {sys.executable} -S -c 'import time; m = b"x" * 400 * 2**20; time.sleep(60 * (2 - '$RMBUS_ATTEMPT'))' || exit
fi
cp prepared "result.$RMBUS_TASK"
"""
    )
    here = "--chdir", tmp_path
    prepare = day.submit(*here, "sh", "-c", "echo prepare >> starts; echo 1 > prepared")
    sweep = day.submit(*here, "--after", prepare, "--script", sweep_script)
    summary = day.submit(*here, "--after", sweep, "sh", "-c", "echo summary >> starts; cat result.* | wc -l")
    sweep_script.unlink()

    assert day.rmbus("wait", sweep).exit_code != 0
    day.wait_for(summary, "cancelled")
    shown = day.output("show", sweep)
    assert "4 tasks ran out of memory: 50,100,150,200" in shown and "    loading a large model" in shown
    assert "large model" not in day.output("show", sweep, user="bob")

    day.take_over()
    assert day.output("rerun", sweep, "--memory", "1GB") == sweep
    day.output("wait", sweep, summary)
    assert day.run("logs", summary).stdout.strip() == "200"
    assert [each["status"] for each in json.loads(day.output("history", sweep, "--json"))] == ["failed", "succeeded"]
    expected = ["prepare", "summary", *map(str, [*range(1, 201), 50, 100, 150, 200])]
    assert sorted((tmp_path / "starts").read_text().split()) == sorted(expected)
