- name: Without the means to install
  when: not (can_install and has_systemd)
  block:
    - name: Look for the toolkit
      shell: command -v nvidia-container-runtime-hook || command -v nvidia-ctk || true
      register: toolkit_program
      changed_when: false
      check_mode: false

    - name: Note that the toolkit cannot be installed
      set_fact:
        left_undone: "{{ left_undone + ['the NVIDIA Container Toolkit' ~ why_no_services] }}"
      when: toolkit_program.stdout == ''

- name: Provide the toolkit
  when: can_install and has_systemd
  vars: {ansible_become: "{{ needs_sudo }}"}
  environment: "{{ proxy_environment }}"
  block:
    - import_tasks: look.yml

    - name: Check Docker's settings
      fail:
        msg: "{{ toolkit_now.settings_problem }}. dockerd would not start again with it, so nothing was changed."
      when: toolkit_now.settings_problem != '' and (toolkit_needs_installing or toolkit_now.needs_restart)

    - name: The toolkit would be set up
      debug:
        msg: >-
          {{ [toolkit_needs_installing and 'It would be installed from ' ~ clusterctl_nvidia_toolkit_url ~ '.',
              (toolkit_now.needs_settings or not toolkit_now.has_hook) and daemon_json_path ~ ' would get its runtime.',
              (toolkit_now.needs_restart or not toolkit_now.has_hook) and may_restart_docker and 'dockerd would be restarted.',
              toolkit_now.cdi in ['missing', 'stale'] and 'The GPUs would be described for podman.'] | select | join(' ') }}
      changed_when: true
      when:
        - ansible_check_mode
        - >-
          toolkit_needs_installing or toolkit_now.needs_settings or toolkit_now.needs_restart and may_restart_docker
          or toolkit_now.cdi in ['missing', 'stale']

    - include_tasks: install.yml
      when: toolkit_needs_installing and not ansible_check_mode

    - include_tasks: configure_docker.yml
      when: (toolkit_now.needs_settings or toolkit_now.needs_restart) and not ansible_check_mode

    - include_tasks: configure_podman.yml
      when: toolkit_now.cdi in ['missing', 'stale', 'no driver'] and not ansible_check_mode
  rescue:
    - name: The toolkit could not be provided
      fail:
        msg: &toolkit_advice >-
          Containers cannot use the GPUs yet. Mend what is said above and bootstrap again. A node with no internet needs
          clusterctl_proxy, or a mirror in clusterctl_nvidia_toolkit_url. To do without:
          -e clusterctl_nvidia_toolkit=false.
      when: toolkit_is_asked_for

    # Nobody asked for it, and only jobs with a container need it.
    - name: Going on without the toolkit
      debug:
        msg: *toolkit_advice
