- hosts: node1
  ignore_errors: true
  vars:
    case: {about: language, passes: [check, first]}
    number: 12.10
    time: 12:30
    rate: 3e-4
    truth: yes
    version: "12.10"
    nested: {a: "{{ version }}"}
    failing: "{{ 1 / 0 }}"
    partly: {good: 1, bad: "{{ nothing }}", worse: "{{ 1 / 0 }}"}
    half: {good: 1, bad: "{{ nothing }}"}
    alias: "{{ partly }}"
    own: {x: 1, y: "{{ own.x + 1 }}"}
    circle: "{{ circle }}"
    found: []
    table: {inner: [1]}
    gappy: [1, "{{ nothing }}", 3]
    omitting: [1, "{{ omit }}"]
    keyed: {"{{ version }}": 1}
    raw: !unsafe "{{ version }}"
    raws: !unsafe ["{{ version }}", 1, {a: yes}]
    rawnum: !unsafe 12
    users: [{name: ann, keys: [a, b], more: {l: [1]}}, {name: bob, keys: [c], more: {l: [2]}}]
    old: {a: {x: 1, l: [1, 2]}, b: [1, 2], c: 1}
    new: {a: {y: 2, l: [2, 3]}, b: [2, 3], d: 1}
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
    - name: Omit
      debug:
        msg:
          - "{{ omitting }}"
          - "{{ omitting | length }}"
          - "{{ omitting | join(',') }}"
          - "{{ {'a': omit, 'b': 1} }}"
          - "{{ [nothing | default(omit) == omit, omit is defined, omit | bool] }}"
          - "{{ [omit | default(1), omit | default(1, true), omit is truthy] }}"
          - "a{{ omit }}b"
          - "a{{ omitting }}b"
          - "{{ omit }}{{ [1] }}"
          - "{{ omit }}{{ omit }}"
          - "{{ {'a': 1} | combine({'b': omit}) }}"
    - name: Undefined values
      debug:
        msg:
          - "{{ partly.good }}"
          - "{{ alias.good }}"
          - "{{ own.y }}"
          - "{{ partly.bad | default(2) }}"
          - "{{ 1 if true else failing }}"
          - "{{ true | ternary(1, nothing) }}"
          - "{{ true | ternary(1, failing) }}"
          - "{{ false | ternary(1, nothing) | default(3) }}"
          - "{{ nothing | int | default(3) }}"
          - "{{ nothing.split(',') | default([]) }}"
          - "{{ version.split(nothing) | default([]) }}"
          - "{{ (nothing is match('a')) | default(2) }}"
          - "{{ gappy | length }}"
          - "{{ gappy | select('defined') }}"
          - "{{ gappy | map('default', 0) }}"
          - "{{ gappy | first }}"
          - "{{ gappy | join(',') | default('u') }}"
          - "{{ gappy is defined }}"
          - "{{ half is defined }}"
          - "{{ half | length }}"
          - "{{ half.keys() }}"
          - "{{ half | to_json | default('u') }}"
          - "{{ undef() | default(1) }}"
          - "{{ [nested, found, version, 1, 1.5, none, true, (1,), nothing, range(1), [1] | map('int'), nested.keys(), version | e] | map('type_debug') }}"
          - "{{ nothing | type_debug }}"
          - "{{ 'a' | ansible.builtin.upper }}"
          - "{{ 'a' | ansible.builtin.b64encode }}"
          - "{{ 'a' is ansible.builtin.match('a') }}"
          - "{{ nothing | ansible.builtin.default(1) }}"
          - "{{ nothing is ansible.builtin.defined }}"
          - "{% macro m(x) %}{{ x | default(1) }}{% endmacro %}{{ m(nothing) }}"
          - "{% set x = nothing %}{{ x | default(1) }}"
          - "{% for x in gappy %}{{ x | default(0) }}{% endfor %}"
          - "{% set n = namespace(a=nothing) %}{{ n.a | default(1) }}"
          - "{{ dict(a=nothing) | default(1) }}"
          - "{{ 'a' if nested.no is undefined else 'b' }}"
    - name: Changing a variable
      debug:
        msg:
          - "{% set _ = found.append(1) %}{% set _ = table.inner.append(2) %}{% set _ = table.update({'k': 1}) %}{{ [found, table] }}"
          - "{% for x in [1, 2] %}{{ found.append(x) }}{% endfor %}{{ found }}"
          - "{{ [found, table] }}"
          - "{{ old | combine(new, list_merge='append') }}"
          - "{{ old | combine(new, recursive=true, list_merge='append_rp') }}"
          - "{{ old | combine(new, list_merge='prepend') }}"
          - "{{ old | combine(new, list_merge='prepend_rp') }}"
          - "{{ old | combine(new, list_merge='keep') }}"
          - "{{ old | combine(old, list_merge='append') }}"
          - "{% for u in users %}{% set _ = u.update({'z': 1}) %}{% endfor %}{{ users | map(attribute='z') }}"
          - "{% set d = {} %}{% for u in users %}{% set _ = d.setdefault('n', []).append(u.name) %}{% endfor %}{{ d }}"
          - "{% set d = {'a': 1} %}{% set _ = d.update(nested) %}{% set _ = found.extend(gappy[:1]) %}{% set _ = old.b.sort(reverse=true) %}{{ [d, found, old.pop('b'), old.keys()] }}"
    - name: Text and statements
      debug:
        msg:
          - "{% if false %}x{% endif %}"
          - "{# c #}"
          - "{{ none }}"
          - "{{ none }}{{ none }}"
          - "{{ '' }}"
          - "{{ 1 }}{{ 2 }}"
          - " {{ 1 }}"
          - "{% set x %}{{ 1 }}{% endset %}{{ x | type_debug }}"
          - "{% set x %}{% endset %}{{ x | type_debug }}"
          - "{% macro m() %}{{ [1] }}{% endmacro %}{{ m() | type_debug }}"
          - "{% set n = namespace(a=0) %}{% for x in [1, 2] %}{% set n.a = n.a + x %}{% endfor %}{{ n.a }}"
          - "{% raw %}{{ a }}{% endraw %}"
          - "{{ 'a' if false }}b"
          - "x {{ nested | dictsort }} {{ (1, 2) }} {{ [1] | zip([2]) }} {{ range(2) | list }} {{ nested.keys() }} {{ nested.items() }}"
          - "x {{ nested.items() | list }} {{ 'a.b' | splitext }}"
          - "x {{ range(2) }}"
          - "{{ 'x' ~ (1, 2) ~ none ~ nested }}"
          - "{{ (nested | dictsort | string) }}"
          - "#jinja2:variable_start_string:'[%',variable_end_string:'%]'\n[% version %]"
          - "{{ keyed }}"
          - "{{ [raw, raws, rawnum] }}"
          - "{{ {'_a': 1}._a }}"
          - "{{ {'items': 1}['items'] }}"
          - "{{ vars['version'] }}"
          - "{{ vars.nested.a }}"
          - "{{ 'version' in vars }}"
          - "{{ now().year > 2000 and now(utc=true, fmt='%Y') | length == 4 }}"
          - "{{ '/a/b.c' | basename }}"
          - "{{ '/a/b.c' | dirname }}"
          - "{{ 'a.tar.gz' | splitext }}"
          - "{{ ['/a', 'b'] | path_join }}"
          - "{{ 'a' | path_join }}"
          - "{{ '/a/../b//c' | normpath }}"
          - "{{ '/a/b' | relpath('/a/c') }}"
          - "{{ ['/a/b', '/a/c'] | commonpath }}"
          - "{{ '/no/../x' | realpath }}"
          - "{{ 'C:\\a\\b' | win_basename }}"
          - "{{ 'C:\\a\\b' | win_dirname }}"
          - "{{ 'C:\\a' | win_splitdrive }}"
          - "{{ '$NOT_SET' | expandvars }}"
          - "{{ 'a~' | expanduser }}"
          - "[{{ 'a' | comment }}|{{ 'a' | comment('c') }}|{{ 'a' | comment('cblock') }}|{{ 'a' | comment('xml') }}|{{ 'a' | comment('erlang') }}]"
          - "{{ '' }}{{ [1] }}"
          - "{{ none }}{{ 1 }}"
          - "{{ none }}\n"
          - "{% if false %}x{% endif %}\n"
          - "{{ 1 }}\n\n"
          - "a\n{% if true %}\nb\n{% endif %}\n"
          - "{{ 'a\\\\b' }}\n{% if true %}\n  b\n  {%- endif %}\n\n"
          - "a  {{- 'a\\\\b' -}}  b {%- if true -%}  c {% endif %} {#- x -#} d{% raw %} {{ \\ {% endraw %}"
          - "{% set x = 'a\\tb' %}{{ x }} {{ 'it\\'s' if false else 1 }}"
          - "{{ \"a\\\\b\" }} {{ 'a\\tb' }}"
          - "{% filter upper %}a{{ 1 }}{% endfilter %}"
          - "{% filter length %}{{ old.b }}{% endfilter %}"
          - "{% set x %}{{ 1 }}{% endset %}{{ x + 1 }}"
          - "{% for k, v in nested.items() %}{{ k }}={{ v }} {{ loop.cycle('a', 'b') }}{% endfor %}"
          - "{{ 'it\\'s' }} {{ \"a\\\"b\" }} {{ '\\\\' }}"
    - name: Each of these fails
      debug: {msg: "{{ errors[item] }}"}
      loop: "{{ range(errors | length) | list }}"
      register: outcome
      vars:
        errors:
          - "{{ partly.worse | default(2) }}"
          - "{{ failing | default(2) }}"
          - "{{ failing is defined }}"
          - "{{ nothing | ternary(1, 2) }}"
          - "{{ (nothing + 1) | default(2) }}"
          - "{{ (nothing ~ 'a') | default(2) }}"
          - "{{ nothing is none }}"
          - "{{ nothing is string }}"
          - "{{ nothing is mapping }}"
          - "{{ nested[nothing] | default(1) }}"
          - "{{ nested.get('a', nothing) }}"
          - "{{ circle }}"
          - "{{ circle | default(1) }}"
          - "{{ version.upper }}"
          - "{{ version.__class__ }}"
          - "{{ undef(hint='x') }}"
          - "{{ nothing | mandatory }}"
          - "{{ nothing | mandatory | default(1) }}"
          - "{% for x in nothing %}{% endfor %}"
          - "{% set x %}{% endset %}[{{ x | length }}]"
    - name: Templates in a condition
      debug: {msg: held}
      when: ["'{{ version }}' == '12.10'", "{{ version == '12.10' }}", "'a\\tb' | length == 3"]
    - {name: A condition that gives text, debug: {msg: held}, when: version}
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
