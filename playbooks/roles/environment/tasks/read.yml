- name: Gather each node's settings
  set_fact:
    environments_settings:
      clusterctl_packages: "{{ clusterctl_packages }}"
      clusterctl_environments: "{{ clusterctl_environments }}"
      clusterctl_jobs: "{{ clusterctl_jobs }}"
      clusterctl_python: "{{ clusterctl_python }}"
      clusterctl_wheels_from: "{{ clusterctl_wheels_from }}"
      clusterctl_source_only: "{{ clusterctl_source_only }}"
      clusterctl_pip_args: "{{ clusterctl_pip_args }}"
      clusterctl_pip_index: "{{ clusterctl_pip_index }}"
      clusterctl_torch_build: "{{ clusterctl_torch_build }}"
      clusterctl_torch_index: "{{ clusterctl_torch_index }}"
      clusterctl_conda_mirror: "{{ clusterctl_conda_mirror }}"
      clusterctl_git_mirrors: "{{ clusterctl_git_mirrors }}"
      clusterctl_conda: "{{ clusterctl_conda }}"
      clusterctl_micromamba_url: "{{ clusterctl_micromamba_url }}"
      clusterctl_micromamba_sha256: "{{ clusterctl_micromamba_sha256 }}"

- name: Read the definitions
  command:
    argv: "{{ environments_on_controller + ['read'] }}"
    stdin: "{{ request | to_json }}"
  vars:
    request:
      settings: >-
        {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'environments_settings'))) }}
      gpus: "{{ environments_gpus_of | default({}) }}"
      inventory_dir: "{{ inventory_dir | default('.', true) | realpath }}"
      job_folders: ["{{ 'jobs' | realpath }}", "{{ (role_path ~ '/../../../jobs') | realpath }}"]
  delegate_to: localhost
  connection: local
  run_once: true
  no_log: true  # Its answer holds the mirrors' passwords. Its complaints do not.
  register: environments_reading
  check_mode: false
  changed_when: false
  failed_when: false

- name: Check the definitions
  fail:
    msg: "{{ environments_reading.stdout or environments_reading.stderr or environments_reading.msg }}"
  when: environments_reading.rc != 0

- name: Keep the definitions
  set_fact:
    environments_read: "{{ environments_reading.stdout | from_json }}"
  run_once: true
