- name: Check the settings
  assert:
    that: clusterctl_wheels_from in ['nodes', 'controller']
    fail_msg: "clusterctl_wheels_from must be 'nodes' or 'controller'"
    quiet: true

- name: Look for the environment
  stat:
    path: "{{ item }}"
  loop: ["{{ environment_dir }}", "{{ environment_dir }}.unfinished"]
  register: found

- name: Compare the environment with what it should hold
  pip:
    name: "{{ packages }}"
    virtualenv: "{{ environment_dir }}"
  when: packages | length > 0
  check_mode: true
  register: comparison

- name: Make the Python environment
  when: not ansible_check_mode and packages | length > 0 and (comparison is changed or found.results[1].stat.exists)
  block:
    - name: Ask for Python's version
      command:
        argv: ["{{ clusterctl_python }}", -c, "import sys; print(sys.version_info[1])"]
      register: python_minor
      changed_when: false

    - name: Check that torch can run on this Python
      assert:
        that: python_minor.stdout | int >= 10 or 'torch==2.13.0' not in packages
        fail_msg: >-
          {{ clusterctl_python }} is Python 3.{{ python_minor.stdout }}, and torch 2.13.0 needs 3.10 or later. Install
          a newer one and name it with clusterctl_python, or choose an older torch with clusterctl_packages.
        quiet: true

    - import_tasks: ../../../one_writer.yml
      vars: {shared_folder: "{{ environments_dir }}"}

    # Only an environment that was never finished is thrown away: the user may have added to a finished one.
    - name: Clear away an unfinished environment
      file:
        path: "{{ environment_dir }}"
        state: absent
      when: writes_here and found.results[1].stat.exists

    - name: Mark the new environment as unfinished
      copy:
        content: "Launches ignore the environment, and bootstrap replaces it, while this file exists.\n"
        dest: "{{ environment_dir }}.unfinished"
      when: writes_here and not found.results[0].stat.exists

    - import_tasks: from_controller.yml
      when: clusterctl_wheels_from == 'controller'

    - name: Install from the nodes' own index
      when: writes_here and clusterctl_wheels_from == 'nodes'
      block:
        - name: Make the virtual environment
          command:
            argv: ["{{ clusterctl_python }}", -m, venv, "{{ environment_dir }}"]
            creates: "{{ environment_dir }}/bin/pip"

        # An older pip has no --dry-run, so the comparison above would always find work to do.
        - name: Install {{ packages | join(', ') }}
          pip:
            name: "{{ packages + ['pip>=22.2'] }}"
            virtualenv: "{{ environment_dir }}"
            extra_args: "{{ (['--no-compile', '--use-pep517'] + pip_args) | map('quote') | join(' ') }}"

    - name: Mark the environment as finished
      file:
        path: "{{ environment_dir }}.unfinished"
        state: absent
      when: writes_here
