environments_root: "{{ login_home }}/clusterctl"
environments_cache: "{{ lookup('env', 'XDG_CACHE_HOME') or lookup('env', 'HOME') ~ '/.cache' }}/clusterctl/wheels"

# Each takes the name of a module in files/environments/, and that module's arguments as JSON on stdin.
environments_on_controller: ["{{ ansible_playbook_python }}", -B, "{{ role_path }}/files/run.py"]
environments_on_node: ["{{ ansible_facts.python.executable }}", -IB, -c, "{{ lookup('file', 'run.py') }}"]

environments_setup: "{{ environments_read.setups[environments_read.setup_of[inventory_hostname]] }}"
environments_lack: "{{ (environments_look.stdout | from_json).system_packages }}"
environments_outsiders: "{{ groups.all | reject('in', ansible_play_hosts_all) | list }}"
# By the PCI bus too, since torch cannot use a GPU that has no driver either. Ascend's torch is a plugin.
environments_node_has_gpus: >-
  {{ clusterctl_slots | default(1) > 0
     and (has_nvidia | default(false)
          or ansible_facts.clusterctl_accelerators | default(0) > 0 and not has_ascend | default(false)) }}
