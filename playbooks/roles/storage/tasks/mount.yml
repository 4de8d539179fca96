# First, so that a mount that is in use stops everything, and an interrupted change is seen as unmounted.
- name: Unmount {{ share.path }}, to change it
  mount:
    path: "{{ share.path }}"
    state: unmounted
  when: share.unmounts

- name: Look for the old keys
  stat:
    path: "{{ share.key_file }}"
    follow: true
    get_checksum: false
  register: key_file_before
  when: share.credentials != ''

- name: Keep the old keys in mind
  slurp:
    src: "{{ share.key_file }}"
  register: keys_before
  no_log: true
  when: share.credentials != '' and key_file_before.stat.exists

- name: Set up {{ share.path }}
  vars:
    mount_variables: {POINT: "{{ share.path }}", LIMIT: "{{ clusterctl_mount_timeout | int }}"}
  block:
    - name: Make a folder for the keys
      file:
        path: "{{ share.key_file | dirname }}"
        state: directory
      when: share.credentials != ''

    - name: Store the keys of {{ share.path }}
      blockinfile:
        path: "{{ share.key_file }}"
        marker: "# {mark} {{ share.name }}"
        block: |
          {% if share.type == 's3fs' %}
          {{ known_s3_keys[share.credentials].access_key }}:{{ known_s3_keys[share.credentials].secret_key }}
          {% else %}
          [{{ share.name }}]
          aws_access_key_id = {{ known_s3_keys[share.credentials].access_key }}
          aws_secret_access_key = {{ known_s3_keys[share.credentials].secret_key }}
          {% endif %}
        create: true
        owner: root
        mode: "0600"
      when: share.credentials != '' and not ansible_check_mode
      no_log: true
      diff: false

    - name: Make {{ share.path }}
      file:
        path: "{{ share.path }}"
        state: directory
      when: share.mounts and not (ansible_check_mode and share.unmounts)

    # So that a job fails instead of filling the local disk when the mount is missing. Within another mount, the
    # server may not allow it.
    - name: Keep the login from writing below the mount
      file:
        path: "{{ share.path }}"
        owner: root
        mode: go-w
      failed_when: false
      when: share.mounts and not ansible_check_mode

    # Only this flag stops a root login. Not every file system has it.
    - name: Keep root from writing below the mount
      command:
        argv: [chattr, +i, "{{ share.path }}/"]
      failed_when: false
      when: share.mounts and not needs_sudo

    - name: Mount {{ share.path }} at boot
      mount:
        path: "{{ share.path }}"
        src: "{{ share.new.src }}"
        fstype: "{{ share.new.fstype }}"
        opts: "{{ share.new.opts }}"
        state: present
      when: share.writes_line

    - name: Mount {{ share.path }}
      shell: "{{ mount_script }}"
      environment: "{{ mount_variables }}"
      when: share.mounts and not ansible_check_mode

    - name: Mount {{ share.path }}
      assert: {that: true, quiet: true}
      changed_when: true
      when: share.mounts and ansible_check_mode
  rescue:
    - name: Put /etc/fstab back
      mount:
        path: "{{ share.path }}"
        src: "{{ (share.old or share.new).src }}"
        fstype: "{{ (share.old or share.new).fstype }}"
        opts: "{{ (share.old or share.new).opts }}"
        state: "{{ 'present' if share.old else 'absent_from_fstab' }}"
      when: share.writes_line

    - name: Put the old keys back
      copy:
        content: "{{ keys_before.content | b64decode }}"
        dest: "{{ share.key_file }}"
        follow: true
        mode: "0600"
      when: keys_before.content is defined
      no_log: true
      diff: false

    - name: Take the new keys away
      file:
        path: "{{ share.key_file }}"
        state: absent
      when: share.credentials != '' and keys_before.content is not defined

    - name: Mount {{ share.path }} as it was
      shell: "{{ mount_script }}"
      environment: "{{ mount_variables }}"
      when: share.unmounts

    - import_tasks: unlock.yml
      when: not share.old

    - name: The mount failed
      fail:
        msg: >-
          {{ share.new.src }} cannot be mounted on {{ share.path }}, so /etc/fstab is as it was before. Check the
          source{{ ', the endpoint and the keys' if share.type in share.key_files
                   else ', and that it is exported to this node' }}.
