# A vendor's OFED or MPI may conflict with the distribution's packages, and most runs need none of these.
- name: Install {{ part.name }}
  block:
    - include_tasks: ../../../install.yml
      vars:
        wanted: "{{ part.packages }}"
  rescue:
    - name: Go on without {{ part.name }}
      set_fact:
        left_undone: "{{ left_undone + [part.name ~ ' (for the reason above; ' ~ part.use ~ ')'] }}"
