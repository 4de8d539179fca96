from clusterctl.playbook.actions.copy import template as template
