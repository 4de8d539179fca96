- include_tasks:
    file: ../../../vendor_source/{{ 'apt' if ansible_facts.os_family == 'Debian' else 'dnf' }}.yml
  vars:
    source:
      name: nvidia-container-toolkit
      url: >-
        {{ clusterctl_nvidia_toolkit_url.rstrip('/') }}/stable/{{
           'deb/$(ARCH)' if ansible_facts.os_family == 'Debian' else 'rpm/$basearch' }}
      key_url: "{{ clusterctl_nvidia_toolkit_url.rstrip('/') }}/gpgkey"
      keyring: /usr/share/keyrings/nvidia-container-toolkit-keyring.gpg
      pattern: nvidia-docker|nvidia-container
      signs: metadata

- name: Note that dockerd has yet to learn of the toolkit
  file:
    path: "{{ toolkit_arrival }}"
    state: touch
  when: not toolkit_now.has_hook

- name: Install the NVIDIA Container Toolkit
  apt:
    name: "{{ toolkit_packages | map('regex_replace', '$', toolkit_release and '=' ~ toolkit_release) | list }}"
    state: "{{ 'present' if toolkit_release else 'latest' }}"
    allow_downgrade: "{{ toolkit_release != '' }}"
    install_recommends: false
    lock_timeout: 600
  when: ansible_facts.os_family == 'Debian'

- name: Install the NVIDIA Container Toolkit
  dnf:
    name: "{{ toolkit_packages | map('regex_replace', '$', toolkit_release and '-' ~ toolkit_release) | list }}"
    state: "{{ 'present' if toolkit_release else 'latest' }}"
    allow_downgrade: "{{ toolkit_release != '' }}"
    lock_timeout: 600
  when: ansible_facts.os_family == 'RedHat'

- import_tasks: look.yml
