# Where homes are shared, two pips in one environment would wreck it. Each node leaves its name in its
# home and reads the names there. Of those that see each other, the first one installs.
- name: Find out which nodes share a home
  shell: mkdir -p "$PROBE" && touch "$PROBE/$NODE"
  environment: &probe {PROBE: "{{ sharing_probe }}", NODE: "{{ inventory_hostname }}"}
  changed_when: false

- name: See who else is in this home
  shell: ls "$PROBE"
  environment: *probe
  register: housemates
  changed_when: false

- name: Tidy up after that
  shell: rm "$PROBE/$NODE"; rmdir "$PROBE" 2>/dev/null; true
  environment: *probe
  changed_when: false

- name: Choose one node of each home
  set_fact:
    installs_here: "{{ ansible_play_hosts | select('in', housemates.stdout_lines) | first == inventory_hostname }}"
