"""The expected lines are those of Slurm 22.05."""

import pytest

from rmbus.slurm.syntax.flags import Option, Options
from rmbus.slurm.syntax.formats import by_letters, by_names, in_order
from rmbus.slurm.syntax.tables import columns_named, table
from rmbus.slurm.views.accounting_fields import USUAL, Entry
from rmbus.slurm.views.queue_fields import BY_LETTER, BY_NAME
from rmbus.slurm.views.values import show_size
from tests.slurm.samples import SACCT_COLUMNS, some_job


@pytest.mark.parametrize(
    ("text", "header", "row", "unknown"),
    [
        ("%.6i %.2t %R", " JOBID ST NODELIST(REASON)", "     7 PD (None)", []),
        ("a %i b%%c %5j|%.5j|%.j|%0j", "a JOBID bMIN_CPUS NAME | NAME|NAME|NAME", "a 7 b2 fit  |  fit|fit|fit", []),
        ("%.2j\\t%m", "NA\\tMIN_MEMORY", "fi\\t1.50G", []),
        ("%-5j|%#j|%10", "%-5j|%#j|%10", "%-5j|%#j|%10", ["-", "#", ""]),
        ("%", "", "", []),
    ],
)
def test_a_format_of_letters(text, header, row, unknown):
    layout = by_letters(text, BY_LETTER)
    assert (list(layout.lines([some_job()], header=True)), layout.unknown) == ([header, row], unknown)


@pytest.mark.parametrize(
    ("text", "row", "unknown"),
    [
        ("JobID,,state:4,name:.5|,partition:|,username:0", f"{7:<20}PEND  fit|normal|alice", []),
        ("jobid:x5,foo", "7x5", ["foo"]),
    ],
)
def test_a_format_of_names(text, row, unknown):
    layout = by_names(text, BY_NAME)
    assert (list(layout.lines([some_job()], header=False)), layout.unknown) == ([row], unknown)


def test_a_comment_can_neither_add_a_row_nor_steer_the_terminal():
    job = some_job(notes={"comment": "a\n\x1b[2J"})
    assert list(by_letters("%k", BY_LETTER).lines([job], header=False)) == [r"a\n\x1b[2J"]
    assert sacct("Comment", "parsable2", "noheader", job=job) == [r"a\n\x1b[2J"]


def test_rows_are_sorted_by_value_and_not_by_text():
    jobs = [
        some_job(id=f"application_1_{number}", time_limit=limit) for number, limit in [(9, 600), (10, 540), (11, None)]
    ]
    assert [job.number for job in in_order(jobs, "P,-i", BY_LETTER)] == [11, 10, 9]
    assert [job.number for job in in_order(jobs, "l", BY_LETTER)] == [10, 9, 11]


def sacct(fields, *flags, job=None):
    job = job or some_job(name="a-very-long-job-name")
    return list(table(columns_named(fields, SACCT_COLUMNS), [Entry(job, job, 7)], Options(map(Option, flags))))


def test_the_table_of_sacct():
    assert sacct(USUAL) == [
        "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode ",
        "------------ ---------- ---------- ---------- ---------- ---------- -------- ",
        "7            a-very-lo+     normal                     2    PENDING      0:0 ",
    ]
    assert sacct("jobname%-5, job%3,,STAT%1") == ["JobNa Job S ", "----- --- - ", "a-ve+   7 + "]
    assert sacct("jobname%5,nodelist", "parsable", "noheader") == ["a-very-long-job-name|None assigned|"]
    assert sacct("time,reqmem", "parsable2") == ["Timelimit|ReqMem", "UNLIMITED|1.50G"]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: sacct("jobid,name"), 'Invalid field requested: "name"'),
        (lambda: sacct("jobid%x"), 'Invalid field requested: "jobid%x"'),
        (lambda: sacct("jobid%10001"), "at most 10000 wide"),
        (lambda: by_letters(f"%{'9' * 5000}j", BY_LETTER), "at most 10000 wide"),
        (lambda: by_names("name," * 1001, BY_NAME), "at most 1000 fields"),
        (lambda: in_order([], "i,!", BY_LETTER), "Invalid sort specification: !"),
    ],
)
def test_a_wrong_format_is_named(read, message):
    with pytest.raises(ValueError, match=message):
        read()


def test_sizes():
    assert [show_size(each) for each in (0, 500, 1500, 1536, 2048, 2**20)] == [
        "0",
        "500M",
        "1500M",
        "1.50G",
        "2G",
        "1T",
    ]
    assert [show_size(1536, to=unit) for unit in "KMG"] == ["1572864K", "1536M", "1.50G"]
