- name: Check the settings
  assert:
    that: clusterctl_wheels_from in ['nodes', 'controller']
    fail_msg: "clusterctl_wheels_from must be 'nodes' or 'controller'"
    quiet: true

- name: Check the Python environment
  pip:
    name: "{{ packages }}"
    virtualenv: "{{ environment_dir }}"
  when: packages | length > 0
  check_mode: true
  register: environment_check

- name: Make the Python environment
  when: not ansible_check_mode and environment_check is changed
  block:
    - import_tasks: sharing.yml

    - import_tasks: from_controller.yml
      when: clusterctl_wheels_from == 'controller'

    - name: Make the virtual environment
      command:
        argv: ["{{ clusterctl_python }}", -m, venv, "{{ environment_dir }}"]
        creates: "{{ environment_dir }}/bin/pip"
      when: installs_here and clusterctl_wheels_from == 'nodes'

    - name: Install {{ packages | join(', ') }}
      pip:
        name: "{{ packages }}"
        virtualenv: "{{ environment_dir }}"
        extra_args: "{{ (['--no-compile', '--use-pep517'] + pip_args) | map('quote') | join(' ') }}"
      when: installs_here and clusterctl_wheels_from == 'nodes'
