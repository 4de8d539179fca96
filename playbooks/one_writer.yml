# Tasks to import. Sets `writes_here` on one node of each group that sees the same `shared_folder`.
# On NFS, nodes that write one file at once fail each other. So each leaves its name there and reads the names.
- name: Leave this node's name in the folder
  shell: mkdir -p "$PROBE" && touch "$PROBE/$NODE"
  environment: &probe {PROBE: "{{ shared_folder }}/.clusterctl-probe", NODE: "{{ inventory_hostname }}"}
  changed_when: false

- name: Read the names in the folder
  shell: ls "$PROBE"
  environment: *probe
  register: sharers
  changed_when: false

- name: Take this node's name away again
  shell: rm "$PROBE/$NODE"; rmdir "$PROBE" 2>/dev/null; true
  environment: *probe
  changed_when: false

- name: Choose the first of them
  set_fact:
    writes_here: >-
      {{ ansible_check_mode or ansible_play_hosts | select('in', sharers.stdout_lines) | first == inventory_hostname }}
