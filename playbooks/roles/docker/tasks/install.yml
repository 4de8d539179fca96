- name: Docker would be installed
  debug:
    msg: Docker would be installed and started.
  register: docker_promised
  changed_when: true
  when: ansible_check_mode

- include_tasks: ../../../vendor_source/dnf.yml
  vars:
    source:
      name: docker
      url: "{{ docker_rpm_folder }}/{{ ansible_facts.distribution_major_version }}/$basearch/stable"
      key_url: "{{ docker_rpm_folder }}/gpg"
      signs: packages
  when:
    - ansible_facts.os_family == 'RedHat' and not ansible_check_mode
    - not chosen_docker_packages and ansible_facts.distribution not in own_docker_rpms

# Debian's containerd conflicts with Docker's own, which a Kubernetes node may be running on. That is refused here.
- include_tasks: ../../../transaction.yml
  vars:
    wanted: >-
      {{ chosen_docker_packages
         or (docker_debs if ansible_facts.os_family == 'Debian'
             else own_docker_rpms[ansible_facts.distribution] | default(upstream_docker_rpms)) }}
    with_recommends: "{{ ansible_facts.os_family == 'RedHat' }}"
  when: not ansible_check_mode
