"""Reading what inotify reports of a job's folder."""

import os

from clusterctl.node.run.checkpoints.detect.deletions import Deletions
from clusterctl.node.run.checkpoints.listing import Listing


def test_a_reader_that_is_dropped_gives_its_inotify_instance_back(tmp_path):
    before = set(os.listdir("/proc/self/fd"))
    dropped = [Deletions(Listing(tmp_path)) for _ in range(3)]
    dropped[0].close()
    dropped.clear()
    assert set(os.listdir("/proc/self/fd")) <= before


def test_a_job_that_never_stops_writing_does_not_hold_up_a_scan(tmp_path):
    def come_and_go(name):
        (tmp_path / name).touch()
        (tmp_path / name).unlink()

    class Busy(Listing):
        def is_excluded(self, path, is_folder):  # Asked about each event.
            if path == "first.pt":
                come_and_go("second.pt")
            return False

    (listing := Busy(tmp_path)).scan()
    deletions = Deletions(listing)
    deletions.read(set())
    come_and_go("first.pt")
    assert [deletions.read(set())[1] for _ in range(3)] == [{"first.pt"}, {"second.pt"}, set()]
