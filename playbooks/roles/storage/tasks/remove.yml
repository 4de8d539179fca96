- name: Unmount {{ share.path }}
  mount:
    path: "{{ share.path }}"
    state: unmounted
  when: share.unmounts

- import_tasks: unlock.yml

- name: Remove the keys of {{ share.path }}
  file:
    path: "{{ share.key_files.s3fs }}"
    state: absent

- name: Remove the profile of {{ share.path }}
  blockinfile:
    path: "{{ share.key_files['mount-s3'] }}"
    marker: "# {mark} {{ share.name }}"
    state: absent
  when: "('profile=' ~ share.name) in share.old.opts"
  no_log: true
  diff: false

# Last, since the line is what tells a later bootstrap that there is more to do.
- name: Take {{ share.path }} out of /etc/fstab
  mount:
    path: "{{ share.path }}"
    state: absent_from_fstab
