import gzip

import pytest

from rmbus.sim import trace_file
from rmbus.sim.swf import TraceJob, check_memory_is_plausible, read_trace
from rmbus.sim.trace_file import TraceError


def test_columns_and_header_are_read(write):
    path = write("t.swf", "; MaxNodes: 3", "; MaxProcs: 12", "7 50 4 600 8 5.5 1024 6 900 2048 1 31 2 -1 5 1 -1 -1")
    trace = read_trace(path)
    assert (trace.max_nodes, trace.max_procs) == (3, 12)
    assert trace.jobs == [
        TraceJob(3, 0, 600, cpus=8, mb_per_cpu=2, user="31", queue="5", recorded_wait=4, time_limit=900)
    ]


def test_jobs_are_sorted_and_timed_from_the_first(write, row):
    trace = read_trace(write("t.swf", row(1_700_000_090), row(1_700_000_000)))
    assert [(job.line, job.submit) for job in trace.jobs] == [(2, 0), (1, 90)]


def test_unknown_values_fall_back_on_their_other_column(write, row):
    [job] = read_trace(write("t.swf", row(cpus=-1, asked=6, used=4096)), "bytes-per-job").jobs
    assert (job.cpus, job.mb_per_cpu, job.recorded_wait) == (6, 4, None)


def test_skipped_rows_are_counted_by_cause(write, row):
    rows = [row(), row(run=0), row(run=-1), row(cpus=-1), row(submit=-1), row(status=2), row(status=0)]
    trace = read_trace(write("t.swf", *rows))
    assert len(trace.jobs) == 2
    assert trace.skipped == {"no_run_time": 2, "no_processors": 1, "no_submit_time": 1, "part_of_a_run": 1}


@pytest.mark.parametrize(
    ("unit", "value"), [("kb-per-cpu", 524_288), ("mb-per-cpu", 512), ("bytes-per-job", 2**31), ("mb-per-job", 2048)]
)
def test_memory_units(write, row, unit, value):
    assert read_trace(write("t.swf", row(cpus=4, memory=value)), unit).jobs[0].mb_per_cpu == 512


def test_bytes_read_as_kilobytes_are_noticed(write, row):
    with pytest.raises(TraceError, match=r"300 GB per CPU.*--memory-unit bytes-per-job"):
        check_memory_is_plausible(read_trace(write("t.swf", row(memory=300 * 2**20))))


def test_an_extra_column_can_pick_the_class(write, row):
    assert read_trace(write("t.swf", row() + " {4,4} short x=1"), class_column=20).jobs[0].queue == "short"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\n", "  \n  "),
        lambda text: text.replace("\n", " ; a note\n"),
        lambda text: text.replace("; MaxProcs:", ";maxprocs :"),
        lambda text: text + "\n \n",
        str.strip,
    ],
)
def test_a_file_saved_another_way_reads_the_same(write, row, resave):
    clean = write("clean.swf", "; MaxProcs: 8", row(), row(5, cpus=2))
    other = clean.with_name("other.swf")
    other.write_bytes(resave(clean.read_text()).encode())
    assert read_trace(other) == read_trace(clean)


def test_a_compressed_trace_reads_the_same(write, row):
    plain = write("t.swf", row())
    packed = plain.with_name("t.swf.gz")
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    assert read_trace(packed) == read_trace(plain)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"run": "1,5"}, r"line 2: column 4 \(run time\) is '1,5'"),
        ({"submit": "nan"}, "not a number"),
        ({"submit": 1_700_000_000_000}, "the most is 10,000,000,000"),
        ({"cpus": 1.5}, "not a whole number"),
        ({"user": "a\x1bb"}, "printable"),
        ({"user": ""}, "18 columns .* this has 17"),
    ],
)
def test_a_bad_row_is_named(write, row, cells, message):
    with pytest.raises(TraceError, match=message):
        read_trace(write("t.swf", row(), row(**cells)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.swf", b"", "no job to replay"),
        ("t.swf", "; MaxProcs: 8".encode("utf-16"), "save it as UTF-8"),
        ("t.swf", b"1" * 1_000_001, "line 1 is longer"),
        ("t.swf.gz", b"plain", "can't be read"),
        ("t.swf.gz", gzip.compress(b"; cut short")[:-9], "can't be read"),
    ],
    ids=["empty", "utf-16", "long line", "not gzip", "cut gzip"],
)
def test_a_bad_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TraceError, match=message):
        read_trace(tmp_path / name)


def test_too_many_lines_are_refused(write, row, monkeypatch):
    monkeypatch.setattr(trace_file, "MAX_LINES", 2)
    with pytest.raises(TraceError, match="more than 2 lines"):
        read_trace(write("t.swf", row(), row(), row()))
