# -e gives a string, so lists are also accepted as words.
container_mounts: >-
  {{ clusterctl_ssh_container_mounts.split() if clusterctl_ssh_container_mounts is string
     else clusterctl_ssh_container_mounts }}
container_args: >-
  {{ clusterctl_ssh_container_args.split() if clusterctl_ssh_container_args is string
     else clusterctl_ssh_container_args | map('string') | list }}
container_keys: >-
  {{ [clusterctl_ssh_container_keys] | flatten | map('regex_findall', one_line) | flatten }}
one_line: '[^\r\n]+'

container_inventory: "{{ clusterctl_ssh_container_inventory | expanduser | realpath }}"
container_register: "{{ container_inventory }}.known_hosts"
container_inventory_mark: "# Written by clusterctl's ssh_container role, which replaces it."
# The containers that the last bootstrap let into each other, and whose nodes are no longer in the inventory.
departed_containers: >-
  {{ lookup('file', container_register) | regex_findall(container_alias)
     | reject('match', '(' ~ groups.all | map('lower') | map('regex_escape') | join('|') ~ ')[.]') | list
     if container_register is file else [] }}
container_alias: '(?m)^\S+'
container_alias_suffix: ".{{ clusterctl_ssh_container_name | lower }}"
