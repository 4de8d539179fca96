- hosts: node1
  gather_facts: false
  ignore_errors: true
  environment: {WORD: play, NUMBER: 1}
  tasks:
    - {name: Words, command: printf "%s|" a 'b c' $WORD $UNSET ~ >x, register: words}
    - {name: Argv, command: {argv: [printf, "%s|", 1, $WORD], expand_argument_vars: false}, register: argv}
    - {name: Shell, shell: "echo $WORD$NUMBER; echo; echo err >&2; exit 3", environment: {WORD: task}, register: shell}
    - {name: Stdin, command: {cmd: wc -c, stdin: abc}, register: stdin}
    - {name: Missing program, command: no-such-program, register: missing}
    - {name: Creates, command: touch made, args: {chdir: /case, creates: mad*}, register: creates}
    - {name: Removes, shell: {cmd: "false", removes: /case/never}, register: removes}
    - {name: Executable, shell: {cmd: "echo ${BASH_VERSION:+bash}", executable: /bin/bash}, register: bash}
    - {name: Missing folder, command: {cmd: "true", chdir: /nowhere}}
    - {name: Become, command: id -un, become: true, become_user: nobody, check_mode: false, register: who}
    - name: Their results
      debug:
        msg: >-
          {% for each in [words, argv, shell, stdin, missing, bash, who] %}
          {{ [each.rc, each.stdout_lines, each.stderr, each is changed, each is failed, each is skipped] }}
          {% endfor %}
    - {name: Guarded results, debug: {msg: "{{ [creates.rc, creates is skipped, removes.rc, removes is skipped] }}"}}
