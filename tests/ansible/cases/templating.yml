- hosts: node1
  ignore_errors: true
  vars: {version: "12.10", number: 12.10, time: 12:30, rate: 3e-4, truth: yes, nested: {a: "{{ version }}"}, broken: "{{ nothing }}"}
  tasks:
    - {name: Scalars, debug: {msg: ["{{ version }}", "{{ number }}", "{{ time }}", "{{ rate }}", "{{ truth }}", "{{ nested }}"]}}
    - {name: In text, debug: {msg: "{{ truth }} {{ none }} {{ nested }} {{ '[1, 2]' }}"}}
    - {name: Stays text, debug: {msg: "{{ '[1, 2]' }}"}}
    - {name: With a newline, debug: {msg: "{{ [1] }}\n"}}
    - {name: In a statement, debug: {msg: "{% if true %}{{ [1] }}{% endif %}"}}
    - {name: Defaults, debug: {msg: "{{ [broken | default(1), a.b.c | default(2), nested.z is defined, '' | default(3, true)] }}"}}
    - {name: Undefined, debug: {msg: "{{ [nothing] }}"}}
    - name: Backslashes
      debug:
        msg: "{{ 'ab' | regex_replace('(a)', '\\1\\1') }} {{ ['a', 'b'] | join('\\n') }}"
    - name: Filters
      debug:
        msg:
          - "{{ ['yes', 'On', '1', 1, 'no', '', false] | map('bool') }}"
          - "{{ 'é' | b64encode }} {{ 'w6k=' | b64decode }} {{ 'a' | hash }} {{ 'a' | hash('sha256') }}"
          - "{{ '/a/b.c' | basename }} {{ '/a/b.c' | dirname }} {{ \"it's\" | quote }}"
          - "{{ nested | dict2items }}"
          - "{{ ['nested'] | map('extract', {'nested': nested}, 'a') }}"
          - "{{ {'b': [1, none], 'a': 'é'} | to_json }}"
          - "{{ '{\"a\": 1}' | from_json }}"
          - "{{ [true | ternary('a', 'b'), 0 | ternary('a', 'b'), none | ternary('a', 'b')] }}"
          - "{{ ['ab' is match('b'), 'ab' is search('b'), ['a', 'A', 'a'] | unique] }}"
          - "{{ lookup('env', 'CLUSTERCTL_NOT_SET') }}"
    - {name: Output, shell: "printf '%s%s 7*7 }}' { {", register: said, check_mode: false}
    - {name: Keep it, set_fact: {kept: "{{ said.stdout }}", word: "yes"}}
    - {name: Output is data, debug: {msg: ["{{ kept }}", "{{ word }}"]}}
    - name: Facts
      debug:
        msg: >-
          {{ [ansible_distribution, ansible_facts.distribution_major_version, ansible_distribution_release, ansible_os_family,
              ansible_hostname, ansible_nodename, ansible_pkg_mgr, ansible_system, ansible_user_dir, ansible_user_id,
              ansible_user_uid, ansible_user_gid, ansible_env.HOME, ansible_python.executable, ansible_python.version.minor,
              ansible_check_mode] }}
