- name: Ask which wheels fit
  command:
    argv:
      - "{{ clusterctl_python }}"
      - -c
      - |
        import platform, sys
        print("--python-version=%d.%d" % sys.version_info[:2])
        library, version = platform.libc_ver()
        if library == "glibc":
            for minor in range(int(version.split(".")[1]), 16, -1):
                print("--platform=manylinux_2_%d_%s" % (minor, platform.machine()))
            print("--platform=manylinux2014_" + platform.machine())
            print("--platform=linux_" + platform.machine())
  register: wheel_target
  changed_when: false

- name: Name the folder for these wheels
  set_fact:
    wheelhouse: "{{ wheel_cache }}/{{ ([packages, pip_args, wheel_target.stdout] | to_json | hash('sha256'))[:16] }}"

- name: Choose one node of each kind to fetch for
  set_fact:
    fetched_for: >-
      {{ ansible_play_hosts | map('extract', hostvars) | selectattr('wheelhouse', 'defined')
         | selectattr('wheelhouse', '==', wheelhouse) | map(attribute='inventory_hostname') | first }}

- name: Fetch the wheels
  delegate_to: localhost
  connection: local
  when: inventory_hostname == fetched_for
  vars:
    controller_pip: ["{{ ansible_playbook_python }}", -m, pip, --disable-pip-version-check]
  block:
    # Without --use-pep517, an older pip builds with whatever tools it finds, and a new venv has none.
    - name: Build the wheels that are not published
      command:
        argv: "{{ controller_pip + ['wheel', '--no-deps', '--use-pep517', '--wheel-dir', wheelhouse] + pip_args + [item] }}"
        creates: "{{ wheelhouse }}.complete"
      loop: "{{ packages }}"
      when: item | regex_replace('[^A-Za-z0-9_.-].*', '') in clusterctl_source_only

    - name: Download the wheels
      command:
        argv: >-
          {{ controller_pip + ['download', '--only-binary=:all:', '--dest', wheelhouse, '--find-links', wheelhouse]
             + wheel_target.stdout_lines + pip_args + packages + ['pip==' ~ first_pip] }}
        creates: "{{ wheelhouse }}.complete"

    - name: Keep the wheels for next time
      copy:
        content: "{{ packages | join(' ') }}\n"
        dest: "{{ wheelhouse }}.complete"

- name: Check that the wheels were fetched
  assert:
    that: fetched_for in ansible_play_hosts
    fail_msg: The controller could not fetch the wheels, as shown above.
    quiet: true

- name: Install from the wheels
  when: writes_here
  block:
    - name: Send the wheels
      copy:
        src: "{{ wheelhouse }}/"
        dest: "{{ pushed_wheels }}"

    - name: Make the virtual environment
      command:
        argv: ["{{ clusterctl_python }}", -m, venv, --without-pip, "{{ environment_dir }}"]
        creates: "{{ environment_dir }}/bin/activate"

    - name: Give it pip
      command:
        argv:
          - "{{ environment_dir }}/bin/python"
          - "{{ pushed_wheels }}/pip-{{ first_pip }}-py3-none-any.whl/pip"
          - install
          - --no-index
          - --no-compile
          - "{{ pushed_wheels }}/pip-{{ first_pip }}-py3-none-any.whl"
        creates: "{{ environment_dir }}/bin/pip"

    # Python compiles a module when it is first imported, and most of torch never is.
    - name: Install {{ packages | join(', ') }}
      pip:
        name: "{{ packages }}"
        virtualenv: "{{ environment_dir }}"
        extra_args: "--no-index --no-compile --find-links {{ pushed_wheels | quote }}"

    - name: Remove the wheels from the nodes
      file:
        path: "{{ pushed_wheels }}"
        state: absent
