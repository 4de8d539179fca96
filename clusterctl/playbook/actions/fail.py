from clusterctl.playbook.actions.debug import fail as fail
