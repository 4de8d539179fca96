"""What keeps a node that has rebooted out of its run, until it is mended."""

import json

from harness import eventually, with_gpus


def test_a_rebooted_node_works_again_only_with_its_code_and_all_of_its_devices(ctl, lab):
    def says(text):
        return eventually(lambda: text in " ".join(ctl.json("status", run)["waits_for"]))

    with with_gpus(lab, node1={"count": 2}, node2={"count": 2}):
        run = ctl.launch("login.py", restarts=2, procs_per_node=1, failure_timeout=3, stop_grace=1)
        ctl.await_lines(run, "login", 2)
        script, devices = lab.home("node2") / "clusterctl" / run / "login.py", lab.home("node2") / "gpus.json"
        text = script.read_text()
        script.write_text("")
        devices.write_text(json.dumps({"count": 1}))
        lab("reboot", "node2")
        says("login.py has lost its content")
        script.write_text(text)
        lab("reboot", "node2")
        says("1 of the 2 devices")
        devices.write_text(json.dumps({"count": 2}))
        ctl.await_lines(run, "login", 4)
        ctl("stop", run, "--grace", "0")
    assert not list(lab.folder.glob("nodes/*/home/.boot.d/*"))
