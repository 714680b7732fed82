"""The expected lists are what Slurm 22.05 prints."""

import pytest

from rmbus.slurm.syntax.hostlists import compress, compress_sorted, expand


@pytest.mark.parametrize(
    ("given", "names", "compressed"),
    [
        ("a[08-10],b", "a08 a09 a10 b", "a[08-10],b"),
        ("b,a,a,n2,n1,n3", "b a a n2 n1 n3", "b,a,a,n[2,1,3]"),
        ("n[1-3],n5,m n6", "n1 n2 n3 n5 m n6", "n[1-3,5],m,n6"),
        ("n9,n10,n11", "n9 n10 n11", "n[9-11]"),
        ("n08,n9,n10", "n08 n9 n10", "n[08,9-10]"),
        ("n099,n100,n99", "n099 n100 n99", "n[099-100,99]"),
        ("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2", "r1n[1-2],r2n[1-2]"),
        ("n1.a,n2.a", "n1.a n2.a", "n1.a,n2.a"),
        ("n,n1,n1,n2", "n n1 n1 n2", "n,n[1,1-2]"),
        ("10.0.0.1,10.0.0.2", "10.0.0.1 10.0.0.2", "10.0.0.[1-2]"),
        ("", "", ""),
    ],
)
def test_lists_keep_order_repeats_and_padding(given, names, compressed):
    assert expand(given) == names.split()
    assert compress(names.split()) == compressed


def test_a_sorted_list_goes_by_number():
    assert compress_sorted(expand("n10,n2,n1,N3,n02,m")) == "N3,m,n[1-2,02,10]"
    assert compress_sorted(expand("a10b1,a2b1,a2b2")) == "a2b[1-2],a10b1"


@pytest.mark.parametrize(
    ("given", "cause"), [("n[3-1]", "counts down"), ("n[1", "bracket"), ("n[0-999999999]", "past 100000 names")]
)
def test_a_bad_list_is_refused_with_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        expand(given)
