- name: Look for Docker
  shell: |
    PATH=$PATH:/usr/sbin:/snap/bin
    docker --version 2>/dev/null | grep -qi podman && echo imitated
    command -v podman >/dev/null && echo podman
    command -v docker >/dev/null && echo client
    command -v dockerd >/dev/null && echo daemon
    [ -e /sys/kernel/security/apparmor ] && echo apparmor
    dpkg-query -Wf '${db:Status-Status}\n' docker.io 2>/dev/null | grep -qE 'half|unpacked' && echo unfinished
    getent group docker >/dev/null && ! id -nG "$(id -un)" | tr ' ' '\n' | grep -qx docker && echo outside_group
    [ "$MAY_ACT" = True ] && timeout 60 docker version >/dev/null 2>&1 && echo usable
    # -k, or a password that was given a moment ago would count.
    [ "$MAY_ACT" = True ] && sudo -kn sh -c true >/dev/null 2>&1 && echo free_root
    true
  environment: {MAY_ACT: "{{ has_root }}"}
  register: docker_signs
  changed_when: false
  check_mode: false

- name: Note that Docker cannot be installed
  set_fact:
    left_undone: "{{ left_undone + ['Docker' ~ why_no_services] }}"
  when:
    - not (can_install and has_systemd)
    - "'client' not in docker_signs.stdout_lines"
    - docker_is_asked_for or 'podman' not in docker_signs.stdout_lines

- name: Provide Docker
  when:
    - can_install and has_systemd
    - "'imitated' not in docker_signs.stdout_lines"
    - "'usable' not in docker_signs.stdout_lines or 'unfinished' in docker_signs.stdout_lines"
    - docker_is_asked_for or 'podman' not in docker_signs.stdout_lines or 'client' in docker_signs.stdout_lines
  vars: {ansible_become: "{{ needs_sudo }}"}
  environment: "{{ proxy_environment }}"
  block:
    - name: Ask Docker whether it works
      shell: PATH=$PATH:/usr/local/bin:/snap/bin timeout 60 docker version
      register: docker_answer
      changed_when: false
      failed_when: false
      check_mode: false

    - include_tasks: install.yml
      when: >-
        'unfinished' in docker_signs.stdout_lines
        or docker_answer.rc != 0 and not ['client', 'daemon'] is subset(docker_signs.stdout_lines)

    - name: Start Docker
      systemd:
        name: docker
        enabled: true
        state: started
      when: docker_answer.rc != 0 and not (ansible_check_mode and 'daemon' not in docker_signs.stdout_lines)

    - name: Let the login use Docker
      user:
        name: "{{ ansible_facts.user_id }}"
        groups: [docker]
        append: true
      when: login_lacks_docker and login_may_join_docker

    - name: The login cannot use Docker
      debug:
        msg: >-
          Its sudo takes a password, and the group docker would give it root without one. Jobs with a container need
          that group, or podman. To join it: -e clusterctl_docker_group=true
      when: login_lacks_docker and not login_may_join_docker and docker_group_is_auto
  rescue:
    - name: Docker could not be provided
      fail:
        msg: &docker_advice >-
          Docker is not ready. Mend what is said above and bootstrap again, or do without: -e clusterctl_docker=false.
      when: docker_is_asked_for or toolkit_is_asked_for

    # Nobody asked for it, and only jobs with a container need it.
    - name: Going on without Docker
      debug:
        msg: *docker_advice
