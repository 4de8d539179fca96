from clusterctl.playbook.actions.debug import assert_ as assert_
