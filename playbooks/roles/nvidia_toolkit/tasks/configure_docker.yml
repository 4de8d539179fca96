- name: Look for Docker's settings
  stat:
    path: "{{ daemon_json_path }}"
    follow: true
    get_checksum: false
  register: settings_file

# They may hold a proxy's password.
- name: Keep Docker's settings in mind
  slurp:
    src: "{{ daemon_json_path }}"
  register: settings_before
  when: settings_file.stat.exists
  no_log: true

- name: Tell Docker of the toolkit
  block:
    # nvidia-ctk cannot read an empty file, though dockerd can.
    - name: Begin Docker's settings
      copy:
        content: "{}\n"
        dest: "{{ daemon_json_path }}"
        follow: true
      when: toolkit_now.needs_settings and settings_before.content | default('e30=') | b64decode | trim == ''

    - name: Add NVIDIA's runtime to Docker's settings
      command: nvidia-ctk runtime configure --runtime=docker
      when: toolkit_now.needs_settings

    # No unit has changed. A daemon-reload would take the GPUs from running containers.
    - name: Restart Docker
      systemd:
        name: docker
        state: restarted
      when: toolkit_now.needs_restart and may_restart_docker
  rescue:
    - name: Put Docker's settings back
      copy:
        content: "{{ settings_before.content | b64decode }}"
        dest: "{{ daemon_json_path }}"
        follow: true
      when: settings_before.content is defined
      no_log: true

    - name: Take Docker's new settings away
      file:
        path: "{{ daemon_json_path }}"
        state: absent
      when: settings_before.content is not defined

    # After three quick failures systemd refuses to try again.
    - name: Start Docker as it was
      shell: systemctl reset-failed docker.service docker.socket; systemctl start docker
      when: toolkit_now.needs_restart

    - name: Docker did not take the runtime
      fail:
        msg: "{{ daemon_json_path }} is as it was before. `journalctl -u docker` tells what dockerd objected to."

- name: Docker has yet to be restarted
  debug:
    msg: >-
      `docker run --gpus` will not work until dockerd is restarted.
      {{ 'clusterctl_docker_restart is never, so run `sudo systemctl restart docker`.'
         if clusterctl_docker_restart == 'never' else
         'That would stop the containers that are running. Bootstrap again once they have ended,'
         ~ ' or add -e clusterctl_docker_restart=always.' }}
  when: toolkit_now.needs_restart and not may_restart_docker
