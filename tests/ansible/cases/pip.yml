- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    case:
      # The tasks build on each other, so they have their own repeats and their own check mode.
      passes: [first]
      # pip's own words, and the question that check mode puts to it.
      mask: ['(list --format|install --no-index --dry-run)[^"]*', '(?<="stdout": ")(\\.|[^"\\])*', '(?<="stderr": ")(\\.|[^"\\])*']
      prepare: |
        apt-get -qq update
        apt-get -qq install --no-install-recommends python3-pip python3-packaging virtualenv
        mkdir -p /srv/wheels /srv/project
        printf '[global]\nno-index = true\nfind-links = /srv/wheels\n' >/etc/pip.conf
        echo t-three >/srv/requirements.txt
        cat >/srv/project/backend.py <<'END'
        import zipfile
        def wheel(folder, name, version):
            file = f"{name}-{version}-py3-none-any.whl"
            with zipfile.ZipFile(f"{folder}/{file}", "w") as archive:
                info = f"{name}-{version}.dist-info"
                archive.writestr(f"{name}.py", "")
                archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
                archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
                archive.writestr(f"{info}/RECORD", "")
            return file
        def build_editable(folder, *others, **more):
            return wheel(folder, "t_project", "1.0")
        END
        cd /srv/project
        printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n' >pyproject.toml
        python3 -Bc 'import backend; [backend.wheel("../wheels", f"t_{n}", f"{v}.0") for n in ("one", "two", "three") for v in "123"]'
        chown lab /srv
  tasks:
    - {name: Would make it, pip: {name: t-one, virtualenv: /srv/env}, check_mode: true, register: r}
    - {name: A version, pip: {name: t-one, version: "1.0", virtualenv: /srv/env, virtualenv_python: python3}, register: r}
    - {name: Again, pip: {name: T_one, virtualenv: /srv/env}, register: r}
    - {name: Would not change, pip: {name: "T_one>=1,<2", virtualenv: /srv/env}, check_mode: true, register: r}
    - {name: Would change, pip: {name: t-one>1, virtualenv: /srv/env}, check_mode: true, register: r}
    - {name: A range, pip: {name: "t-one,t-two<3,>=1", virtualenv: /srv/env, umask: "0077", extra_args: --no-compile}, register: r}
    - {name: Would take the latest, pip: {name: t-one, state: latest, virtualenv: /srv/env}, check_mode: true, register: r}
    - {name: Latest, pip: {name: t-one, state: latest, executable: /srv/env/bin/pip}, register: r}
    - {name: Forced, pip: {name: t-one, state: forcereinstall, virtualenv: /srv/env}, register: r}
    - {name: Would read requirements, pip: {requirements: /srv/requirements.txt, virtualenv: /srv/env}, check_mode: true, register: r}
    - {name: Requirements, pip: {requirements: requirements.txt, chdir: /srv, virtualenv: env}, register: r}
    - {name: Requirements again, pip: {requirements: /srv/requirements.txt, virtualenv: /srv/env}, register: r}
    - {name: Would remove, pip: {name: t-three, state: absent, virtualenv: /srv/env}, check_mode: true, register: r}
    - {name: Absent, pip: {name: t-three, state: absent, virtualenv: /srv/env}, register: r}
    - {name: Absent again, pip: {name: t-three, state: absent, virtualenv: /srv/env}, register: r}
    - {name: Editable, pip: {name: /srv/project, editable: true, virtualenv: /srv/env}, register: r}
    - {name: Unknown, pip: {name: t-unknown, virtualenv: /srv/env}, register: r}
    - {name: No names, pip: {name: [], virtualenv: /srv/env}, register: r}
    - {name: One version for two, pip: {name: [t-one, t-two], version: "1.0", virtualenv: /srv/env}, register: r}
    - {name: Latest with a version, pip: {name: t-one, version: "1.0", state: latest}, register: r}
    - {name: Missing program, pip: {name: t-one, executable: pip-none}, register: r}
    - {name: The system refuses, pip: {name: t-one, executable: pip3}, become: true, register: r}
    - {name: The system, pip: {name: t-one, executable: pip3, break_system_packages: true}, become: true, register: r}
    - name: With the system's packages
      pip: {name: t-one, virtualenv: /srv/open, virtualenv_site_packages: true, virtualenv_python: python3}
      register: r
    - name: What is there
      shell: cd /srv; stat -c '%a %n' env/lib/*/site-packages/t_* open/lib/*/site-packages/t_* >/case/installed || true
