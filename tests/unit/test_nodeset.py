import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl import nodeset, units
from clusterctl.errors import BadInput


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("gpu[08-10]", "gpu08 gpu09 gpu10"),
        ("gpu[9-10,3],login", "gpu9 gpu10 gpu3 login"),
        ("r[1-2]n[01:02]", "r1n01 r1n02 r2n01 r2n02"),
        ("n[01:09:4]-[a:b]", "n01-a n01-b n05-a n05-b n09-a n09-b"),
    ],
)
def test_expand(pattern, names):
    assert nodeset.expand(pattern) == names.split()


def test_fold():
    assert nodeset.fold(["gpu10", "gpu08", "gpu09", "gpu12", "login", "n1.a"]) == "gpu[08-10,12],login,n1.a"
    assert nodeset.fold(["gpu1.dc1.example.org", "gpu2.dc1.example.org"]) == "gpu[1-2].dc1.example.org"


@given(st.sets(st.from_regex(r"[ab]?[0-9]{0,3}[a.:]?[019]{0,2}", fullmatch=True).filter(bool), max_size=40))
def test_expanding_a_folded_set_returns_it(names):
    slurm = nodeset.fold(names)
    assert sorted(nodeset.expand(slurm)) == sorted(nodeset.expand(slurm.replace("-", ":"))) == sorted(names)


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(0, 9), st.integers(1, 3), st.integers(1, 3)), max_size=3))
def test_ranges_with_strides_and_padding_survive_folding(spans):
    pattern = "n" + "".join(f"x[{first:0{width}}:{first + more}:{stride}]" for first, more, stride, width in spans)
    axes = [[f"x{n:0{width}}" for n in range(first, first + more + 1, stride)] for first, more, stride, width in spans]
    names = ["n" + "".join(parts) for parts in itertools.product(*axes)]
    assert nodeset.expand(pattern) == names
    assert sorted(nodeset.expand(nodeset.fold(names))) == sorted(names)


@pytest.mark.parametrize(
    "pattern", ["a[1-", "a]", "a[]", "a[3-1]", "a[x]", "a[1:5:0]", "a[c:a]", "a[1-999999999999]", "[0-999][0-999]"]
)
def test_a_bad_or_huge_range_is_refused(pattern):
    with pytest.raises(BadInput):
        nodeset.expand(pattern)


@given(st.text("a0123[]-:, !", max_size=14))
def test_any_pattern_expands_or_is_refused(pattern):
    try:
        assert all("[" not in name for name in nodeset.expand(pattern))
    except BadInput as error:
        assert error.fix


def test_units():
    assert [units.parse_duration(text) for text in ("90", "1.5m", "1h30m", "250ms")] == [90, 90, 5400, 0.25]
    assert [units.parse_size(text) for text in ("10", "2KiB", "2kB", "1 G")] == [10, 2048, 2000, 1024**3]
    for bad in ("", "-1", "nan", "10 minutes"):
        with pytest.raises(ValueError, match="such as"):
            units.parse_duration(bad)


@given(st.integers(0, 3599))
def test_a_printed_duration_is_accepted_back(seconds):
    assert units.parse_duration(units.format_duration(seconds)) == seconds
