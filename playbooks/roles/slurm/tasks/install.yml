- name: Read Slurm's present configuration
  shell: cat /etc/slurm/slurm.conf 2>/dev/null; true
  delegate_to: "{{ slurm_controller }}"
  run_once: true
  register: earlier_slurm_conf
  changed_when: false
  check_mode: false

- name: List the nodes and the partitions
  set_fact:
    slurm_conf: "{{ lookup('template', 'slurm.conf.j2') }}"
  run_once: true

# Before the packages: its first line is what tells the next bootstrap that they and their key are ours.
- name: Configure Slurm
  vars: {ansible_become: "{{ needs_sudo }}"}
  block:
    - name: Make /etc/slurm
      file: {path: /etc/slurm, state: directory, mode: "0755"}

    - name: Write Slurm's configuration
      copy:
        dest: /etc/slurm/{{ item.key }}
        content: "{{ item.value }}"
        mode: "0644"
      loop_control: {label: "{{ item.key }}"}
      loop:
        - {key: slurm.conf, value: "{{ slurm_conf }}"}
        - key: gres.conf
          value: |
            {{ slurm_mark }}
            {% for file in slurm_node.devices %}
            Name=gpu File={{ file }}
            {% endfor %}
        # slurmd refuses to choose for itself where both versions of cgroups are mounted.
        - key: cgroup.conf
          value: |
            {{ slurm_mark }}
            CgroupPlugin={{ 'cgroup/v1' if slurm_node.old_cgroups else 'autodetect' }}

- name: Install Slurm and munge
  include_tasks: ../../../install.yml
  vars:
    wanted: "{{ slurm_packages | reject('in', slurm_node.installed) | list }}"
  when: slurm_packages is not subset(slurm_node.installed)

- name: Start Slurm
  vars: {ansible_become: "{{ needs_sudo }}"}
  when: not ansible_check_mode or slurm_packages is subset(slurm_node.installed)
  block:
    - name: Tell slurmd its name
      lineinfile:
        path: /etc/default/slurmd
        regexp: ^SLURMD_OPTIONS=
        line: SLURMD_OPTIONS="-N {{ slurm_node.name }}"
        create: true
        mode: "0644"
      when: is_slurm_worker

    - name: Replace munge's key if a node has left with it
      shell: "{{ lookup('file', 'munge_holders.sh') }}"
      environment:
        MEMBERS: |-
          {% for name in groups.all | sort %}
          {{ name }} {{ hostvars[name].ansible_host | default(name) }}{{ '' if loop.last else newline }}
          {%- endfor %}
        IS_LIMITED: "{{ groups.all | length > ansible_play_hosts_all | length }}"
        ONLY_CHECK: "{{ ansible_check_mode }}"
      vars: {newline: "\n"}
      when: is_slurm_controller
      register: munge_holders
      changed_when: munge_holders.stdout == 'changed'
      check_mode: false

    - name: munge's key was kept
      debug:
        msg: A node that has left may hold it. To replace it, bootstrap again without --limit.
      when: munge_holders.stdout | default('') == 'postponed'

    - name: Read munge's key
      command: base64 -w0 /etc/munge/munge.key
      when: is_slurm_controller
      register: munge_key
      no_log: true
      changed_when: false
      check_mode: false

    - name: Hand on munge's key
      shell:
        cmd: |
          set -e; umask 077; cd /etc/munge
          read -r key
          [ "$key" != "$(base64 -w0 munge.key)" ] || exit 0
          echo changed
          [ "$ONLY_CHECK" != True ] || exit 0
          base64 -d >munge.key.new <<END
          $key
          END
          chown munge: munge.key.new; mv munge.key.new munge.key
        stdin: "{{ hostvars[slurm_controller].munge_key.stdout }}"
      environment: &checking {ONLY_CHECK: "{{ ansible_check_mode }}"}
      when: not is_slurm_controller and 'stdout' in hostvars[slurm_controller].munge_key | default({})
      register: munge_key_handed
      no_log: true
      changed_when: munge_key_handed.stdout == 'changed'
      check_mode: false

    - name: Start munge and Slurm with their new settings
      command:
        argv: "{{ ['sh', '-c', lookup('file', 'apply.sh'), 'sh'] + slurm_packages | reject('eq', 'slurm-client') | list }}"
        expand_argument_vars: false
      environment: *checking
      register: slurm_started
      changed_when: slurm_started.stdout != ''
      check_mode: false

- name: Wait until Slurm has heard from the node
  command:
    argv: [sinfo, --noheader, --Node, "--nodes={{ slurm_node.name }}", "--format=%T"]
  register: slurm_state
  until: slurm_state.stdout is match('[a-z]+[^*\s]?(\n|$)') and 'unknown' not in slurm_state.stdout
  retries: 60
  delay: 1
  changed_when: false
  when: is_slurm_worker and not ansible_check_mode
