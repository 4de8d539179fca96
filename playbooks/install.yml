# Tasks to include where `wanted`, a list of the system's packages, is not empty.
- name: Note the packages that cannot be installed
  set_fact:
    missing_packages: "{{ missing_packages + wanted }}"
  when: not can_install

# The package manager is not asked, since a new node has no lists and may have no network.
- name: Install {{ wanted | join(', ') }}
  assert: {that: true, quiet: true}
  changed_when: true
  when: can_install and ansible_check_mode

- name: Install the packages
  when: can_install and not ansible_check_mode
  vars: {ansible_become: "{{ needs_sudo }}"}
  environment: "{{ proxy_environment }}"
  block:
    - include_tasks: transaction.yml
