from clusterctl.playbook.actions.debug import set_fact as set_fact
