"""Where a node's records go when its home has no room, and that the earlier ones stay in sight."""

import pytest

from clusterctl.node import statedir
from clusterctl.node.run.record import drains
from clusterctl.node.run.record.folder import RunFolder, run_paths


@pytest.fixture
def places(tmp_path, monkeypatch):
    places = tmp_path / "home/state", tmp_path / "local"
    monkeypatch.setattr(statedir, "_places", lambda: places)
    statedir.state_dir.cache_clear()
    yield places
    statedir.state_dir.cache_clear()


def test_runs_and_drains_stay_in_sight_as_the_home_fills_and_empties(places, monkeypatch):
    in_home, local = places
    for number, (full, expected) in enumerate([([], in_home), ([in_home], local), ([in_home, local.parent], in_home)]):
        statedir.state_dir.cache_clear()
        monkeypatch.setattr(statedir, "_has_room", lambda folder, full=full: folder not in full)
        assert RunFolder.of(f"run{number}").path == expected / f"runs/run{number}"
        RunFolder.of(f"run{number}").path.mkdir(parents=True)
        drains.add({f"node{number}": {"reason": "broken", "time": number}})
        assert list(drains.read()) == [f"node{each}" for each in range(number + 1)]
    paths = [in_home / "runs/run0", local / "runs/run1", in_home / "runs/run2"]
    assert run_paths() == [RunFolder.of(path.name).path for path in paths] == paths


def test_records_in_a_folder_that_others_can_write_are_not_believed(places):
    (places[1] / "runs/planted").mkdir(parents=True)
    places[1].chmod(0o777)
    assert run_paths() == [] and not statedir.has_state()
