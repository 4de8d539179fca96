import stat
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.modules.modes import parse_mode, symbolic_mode
from clusterctl.node.modules.task import Failed

CLAUSES = st.lists(
    st.from_regex(r"[ugoa]{0,3}([-+=]([rwxXst]{0,4}|[ugo])){1,3}", fullmatch=True), min_size=1, max_size=3
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    (folder / "file").touch()
    (folder / "folder").mkdir()
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU chmod")
@given(CLAUSES.map(",".join), st.integers(0, 0o7777), st.booleans(), st.sampled_from([0, 0o022, 0o027, 0o077]))
def test_symbolic_modes_are_chmods(folder, clauses, start, is_folder, umask):
    path = folder / ("folder" if is_folder else "file")
    path.chmod(start)
    subprocess.run(["chmod", "--", clauses, path], umask=umask, check=True)
    theirs = stat.S_IMODE(path.stat().st_mode)
    path.chmod(0o700)
    compared = 0o1777 if is_folder and "=" in clauses else 0o7777
    assert symbolic_mode(parse_mode(clauses), start, is_folder, umask) & compared == theirs & compared


@pytest.mark.parametrize("written", ["", "u", "0648", "17777", "u+z", "u+x,", "z+x", "preserve", -1, 0o10000])
def test_a_bad_mode_is_refused(written):
    with pytest.raises(Failed, match="not valid"):
        parse_mode(written)
