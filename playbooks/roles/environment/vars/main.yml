# A few of them are asked, and only read, so that a node that is added with --limit gets what the others have.
environments_outsiders: "{{ (groups.all | reject('in', ansible_play_hosts_all) | list)[:3] }}"
# By the PCI bus too, since torch cannot use a GPU that has no driver either. Ascend's torch is a plugin.
environments_node_has_gpus: >-
  {{ clusterctl_slots | default(1) > 0
     and (has_nvidia | default(false)
          or ansible_facts.clusterctl_accelerators | default(0) > 0 and not has_ascend | default(false)) }}
