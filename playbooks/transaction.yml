# Tasks to include as root. They install `wanted`, unless that would remove a package or replace a vendor's. Optional:
#   may_replace      a pattern for the names of the packages that the caller means to upgrade or downgrade
#   may_change_held  true, if those may be held
#   wanted_state     latest
#   with_recommends  true, to leave recommended packages to the system's own setting
- import_tasks: read_apt_sources.yml

- name: Simulate the install
  command:
    argv: "{{ [ansible_facts.python.executable, '-I', '-'] + wanted }}"
    stdin: "{{ lookup('file', role_path ~ '/../../simulate_install.py') }}"
  environment:
    FAMILY: "{{ ansible_facts.os_family }}"
    MAY_REPLACE: "{{ may_replace | default('') }}"
    RECOMMENDS: "{{ 'yes' if with_recommends | default(false) else '' }}"
  register: simulated_losses
  changed_when: false

- name: Check that the node keeps its packages
  fail:
    msg: >-
      To install {{ wanted | join(', ') }} would {{ simulated_losses.stdout_lines | join(', ') }}. Bootstrap removes no
      package and replaces no vendor's, so it did not. Install the build that goes with the node's packages, or make that
      change yourself, and bootstrap again.
  when: simulated_losses.stdout != ''

- name: Install {{ wanted | join(', ') }}
  apt:
    name: "{{ wanted }}"
    state: "{{ wanted_state | default('present') }}"
    install_recommends: "{{ omit if with_recommends | default(false) else false }}"
    allow_downgrade: "{{ may_replace is defined }}"
    allow_change_held_packages: "{{ may_change_held | default(false) }}"
    fail_on_autoremove: true
    lock_timeout: 600
  when: ansible_facts.os_family == 'Debian'

- name: Install {{ wanted | join(', ') }}
  dnf:
    name: "{{ wanted }}"
    state: "{{ wanted_state | default('present') }}"
    install_weak_deps: "{{ with_recommends | default(false) }}"
    allow_downgrade: "{{ may_replace is defined }}"
    lock_timeout: 600
  when: ansible_facts.os_family == 'RedHat'
