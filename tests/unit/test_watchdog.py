import subprocess
import sys

import pytest

# `_thread` stands for a thread that Python has done with, and the system has not.
FORKS_AFTER_A_THREAD = """
import _thread, os, pathlib, sys, time
from clusterctl.node.run.supervisor import watchdog
from clusterctl.node.run.record.folder import RunFolder

folder, lock = RunFolder(pathlib.Path(sys.argv[1])), _thread.allocate_lock()
folder.spec_file.write_text('{"node_template": null}')
lock.acquire()
_thread.start_new_thread(lambda: (time.sleep(0.5), lock.release()), ())
watchdog.guard(folder, folder.hold("supervisor"), lambda deadline: print("held" if lock.locked() else "free"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_a_supervisor_inherits_no_lock_from_a_thread_that_is_still_ending(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", FORKS_AFTER_A_THREAD, tmp_path], text=True) == "free\n"
