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

- include_tasks: ../../../transaction.yml
  vars:
    release_suffix: "{{ toolkit_release and ('=' if ansible_facts.os_family == 'Debian' else '-') ~ toolkit_release }}"
    wanted: "{{ toolkit_packages | map('regex_replace', '$', release_suffix) | list }}"
    wanted_state: "{{ 'present' if toolkit_release else 'latest' }}"
    may_replace: "{{ toolkit_packages | join('|') }}"
    apt_lists_are_fresh: true

- import_tasks: look.yml
