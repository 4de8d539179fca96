- hosts: all
  gather_facts: false
  ignore_errors: true
  environment: {WORD: word}
  vars:
    case:
      passes: [check, first]
      # Ansible gives raw and script a terminal, which ends lines with \r\n and makes ssh write to stderr.
      mask: ['(\\r)?\\n(?="[,}])', '"stderr": "[^"]*"', 'j\d+\.\d+']
    spaced: two words
    given: {path: /case/whole, state: directory}
  tasks:
    - name: Pairs
      copy: dest=/case/pairs content="{{ spaced }}\n" mode=0640
    - {name: A template with spaces, copy: "dest='/case/with space' content={{ spaced | replace(' ', '=') }}"}
    - name: Folded
      ansible.builtin.lineinfile: >
        dest=/case/folded create=yes
        line='a = "b"' regexp='^a\s'
    - {name: Pairs and args, file: path=/case/mixed, args: {state: directory, path: /case/other}}
    - {name: All from a variable, file: "{{ given }}"}
    - {name: Action, action: file path=/case/action state=directory}
    - {name: Action as a mapping, action: {module: ansible.legacy.file, path: /case/mapping, state: directory}}
    - {name: Options in a command, command: chdir=/case echo a=b  "c  d" creates=/case/no, register: result}
    - name: Options in a shell
      shell: |
        echo one   two
          echo x=1 chdir=/case
      register: result
    - {name: Unstripped, shell: {cmd: cat, stdin: a, stdin_add_newline: false, strip_empty_ends: false}, register: result}
    - {name: Facts as pairs, set_fact: n=1 truth=yes text="a b"}
    - {name: They are text, debug: {msg: "{{ [n, truth, text] }}"}}
    - {name: Script, script: greet.sh 'a b' chdir=/case, register: result}
    - {name: A failing script, script: {cmd: greet.sh x 3, executable: /bin/bash, chdir: /case}, register: result}
    - {name: A script that has run, script: greet.sh creates=/case/scripted}
    - {name: Raw, raw: id -un, register: result}
    - {name: Raw as root, raw: id -un; exit 2, become: true, register: result}
    - {name: Pause, pause: seconds=1, when: not ansible_check_mode}
    - {name: Nobody to ask, pause: {prompt: Go on}}
    - {name: Polled, shell: echo $WORD, async: 30, poll: 1, register: result}
    - when: not ansible_check_mode
      block:
        - {name: Past its limit, shell: sleep 3; touch /case/late, async: 1, poll: 1}
        - {name: Started, shell: "until [ -e /case/go ]; do sleep .1; done; echo done", async: 60, poll: 0, register: job}
        - meta: reset_connection
        - {name: Not yet, async_status: "jid={{ job.ansible_job_id }}", register: result}
        - {name: Let it go, command: touch /case/go}
        - {name: Await, async_status: {jid: "{{ job.ansible_job_id }}"}, register: ended, until: ended is finished, delay: 1, retries: 30, no_log: true}
        - {name: Ended, debug: {msg: "{{ [ended.stdout, ended.rc, ended.changed] }}"}}
        - {name: Forget, async_status: {jid: "{{ job.ansible_job_id }}", mode: cleanup}, register: result}
        - {name: Forgotten, async_status: {jid: "{{ job.ansible_job_id }}"}}
