# With Debian's dnf. Ansible would look for dnf only on a Red Hat system, hence `use_backend`.
- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    first: A6832BE0A13B94F67CA3A7699C2C5F424F442820
    case:
      # The tasks build on each other, so they have their own repeats and their own check mode.
      passes: [first]
      watch: [/case, /etc/yum.repos.d]
      prepare: |
        apt-get -qq update
        apt-get -qq install --no-install-recommends dnf rpm createrepo-c gpg gpg-agent
        mkdir -p /srv/main /srv/next /srv/loose /etc/yum.repos.d /etc/dnf/vars
        echo 9 >/etc/dnf/vars/releasever
        build() {
          folder=$1 name=$2 version=$3; shift 3
          printf '%s\n' "Name: $name" "Version: $version" "Release: 1" "Summary: s" "License: MIT" "BuildArch: noarch" "$@" \
            %description %install "mkdir -p %{buildroot}/case; echo $version >%{buildroot}/case/$name" %files /case/$name >/tmp/spec
          rpmbuild --quiet -bb -D "_rpmdir /srv/$folder" -D '__os_install_post %{nil}' /tmp/spec
        }
        for version in 1.0 2.0; do build main t-one $version; build main t-two $version; build loose t-loose $version; done
        build main t-lib 1.0; build main t-one-0-1 1.0; build main t-extra 1.0; build main t-member 1.0
        build main t-app 1.0 "Requires: t-lib" "Recommends: t-extra"
        build main t-real 1.0 "Epoch: 3" "Provides: t-virtual"
        build main t-rival 1.0 "Epoch: 2" "Conflicts: t-real"
        build main t-broken 1.0 "Requires: t-unknown"
        build next t-two 3.0; build next t-signed 1.0; build next t-signed 2.0 "Requires: t-unknown"
        gpg -q --batch --passphrase '' --quick-gen-key signer rsa2048 sign never
        gpg -a --export >/srv/signer.asc
        rpmsign -D '_gpg_name signer' -D '__gpg /usr/bin/gpg' --addsign /srv/next/noarch/t-signed*
        echo '<comps><group><id>tools</id><name>Test Tools</name><packagelist>
          <packagereq type="mandatory">t-member</packagereq></packagelist></group></comps>' >/srv/comps.xml
        createrepo_c -q -g /srv/comps.xml /srv/main; createrepo_c -q /srv/next
        printf '# Mine\n[old]\nname=Old\nbaseurl=file:///srv/none\nenabled=0\n' >/etc/yum.repos.d/shared.repo
        setsid python3 -m http.server -b 127.0.0.1 -d /srv 8000 >/dev/null 2>&1 &
  tasks:
    - name: Would add a repository
      yum_repository: &main {name: local, description: Local, baseurl: "file:///srv/main", gpgcheck: false}
      check_mode: true
      register: r
    - {name: Repository, yum_repository: *main, register: r}
    - {name: Repository again, yum_repository: *main, register: r}
    - name: In a shared file
      yum_repository:
        name: next
        file: shared
        description: Next $releasever 100%
        baseurl: ["http://127.0.0.1:8000/next", "file:///srv/next"]
        enabled: false
        gpgcheck: true
        excludepkgs: [a, b*]
        priority: 99
        validate_certs: false
        mode: "0640"
      register: r
    - {name: Another, yum_repository: {name: gone, description: Gone, metalink: "file:///none", gpgkey: "a,b"}}
    - {name: Another absent, yum_repository: {name: gone, state: absent}, register: r}
    - {name: Another absent again, yum_repository: {name: gone, state: absent}, register: r}
    - {name: No address, yum_repository: {name: bad, description: Bad}, register: r}
    - {name: No description, yum_repository: {name: bad, baseurl: "file:///none"}, register: r}

    - {name: Keys, copy: {src: keys/, dest: /srv/}}
    - {name: Would import, rpm_key: {key: /srv/first.asc}, check_mode: true, register: r}
    - {name: Wrong fingerprint, rpm_key: {key: /srv/second.asc, fingerprint: "{{ first }}"}, register: r}
    - {name: Import, rpm_key: {key: "http://127.0.0.1:8000/first.asc", fingerprint: "{{ first | lower }}"}, register: r}
    - {name: Import again, rpm_key: {key: /srv/first.asc}, register: r}
    - {name: Key absent, rpm_key: {key: "{{ first[-16:] }}", state: absent}, register: r}
    - {name: Key absent again, rpm_key: {key: /srv/first.asc, state: absent}, register: r}
    - {name: Not a key, rpm_key: {key: /srv/none}, register: r}

    - {name: Update, dnf: {use_backend: dnf, update_cache: true}, register: r}
    - {name: Would install, dnf: {use_backend: dnf, name: t-one}, check_mode: true, register: r}
    - {name: A version, yum: {use_backend: dnf, name: t-one-1.0, state: installed}, register: r}
    - {name: There already, dnf: {use_backend: dnf, name: "t-one,t-one-1.0-1.noarch,t-one-1.*,/case/t-one"}, register: r}
    - {name: Unknown, dnf: {use_backend: dnf, name: t-unknown}, register: r}
    - {name: Unknown and absent, dnf: {use_backend: dnf, name: t-unknown, state: absent}, register: r}
    - {name: Broken, dnf: {use_backend: dnf, name: t-broken}, register: r}
    - {name: Broken is skipped, dnf: {use_backend: dnf, name: t-broken, skip_broken: true}, register: r}
    - {name: Excluded, dnf: {use_backend: dnf, name: t-two, exclude: t-tw*}}
    - {name: Disabled, dnf: {use_backend: dnf, name: t-two, disablerepo: "*"}}
    - {name: Would update, dnf: {use_backend: dnf, name: t-one, state: latest}, check_mode: true, register: r}
    - {name: Only update, dnf: {use_backend: dnf, name: [t-one, t-two], state: latest, update_only: true}, register: r}
    - {name: Latest already, dnf: {use_backend: dnf, name: t-one, state: latest}, register: r}
    - {name: No downgrade, dnf: {use_backend: dnf, name: t-one-1.0}, register: r}
    - {name: Downgrade, dnf: {use_backend: dnf, name: t-one-1.0, allow_downgrade: true}, register: r}
    - {name: Latest of the missing, dnf: {use_backend: dnf, name: t-two, state: latest}, register: r}
    - {name: Everything, dnf: {use_backend: dnf, name: "*", state: latest}, register: r}
    - {name: Unsigned, dnf: {use_backend: dnf, name: t-two >= 3, enablerepo: next}}
    - {name: Unsigned allowed, dnf: {use_backend: dnf, name: t-two >= 3, enablerepo: next, disable_gpg_check: true}, register: r}
    - {name: The signer, rpm_key: {key: /srv/signer.asc}}
    - {name: Not the best, dnf: {use_backend: dnf, name: t-signed, enablerepo: next, nobest: true}, register: r}
    - {name: Virtual, dnf: {use_backend: dnf, name: t-virtual}, register: r}
    - {name: Virtual again, dnf: {use_backend: dnf, name: t-virtual}, register: r}
    - {name: Erasing, dnf: {use_backend: dnf, name: t-rival, allowerasing: true}, register: r}
    - {name: Would install a group, dnf: {use_backend: dnf, name: "@tools"}, check_mode: true, register: r}
    - {name: Group, dnf: {use_backend: dnf, name: "@tools"}, register: r}
    - {name: Group by its name, dnf: {use_backend: dnf, name: "@Test Tools"}}
    - {name: Group again, dnf: {use_backend: dnf, name: "@tools"}, register: r}
    - {name: Group absent, dnf: {use_backend: dnf, name: "@tools", state: absent}, register: r}
    - {name: Group absent again, dnf: {use_backend: dnf, name: "@tools", state: absent}, register: r}
    - {name: No weak dependencies, dnf: {use_backend: dnf, name: t-app, install_weak_deps: false, releasever: 8}}
    - {name: Would remove, dnf: {use_backend: dnf, name: t-app, state: removed}, check_mode: true, register: r}
    - {name: Remove, package: {use: dnf, use_backend: dnf, name: t-app, state: absent}, register: r}
    - {name: Autoremove, dnf: {use_backend: dnf, autoremove: true}, register: r}
    - {name: A name like a version, dnf: {use_backend: dnf, name: t-one-0-1}, register: r}
    - {name: Wildcard half there, dnf: {use_backend: dnf, name: "t-[oe]*"}, register: r}
    - {name: Unsigned file, dnf: {use_backend: dnf, name: /srv/loose/noarch/t-loose-1.0-1.noarch.rpm}}
    - name: Files and URLs
      dnf: {use_backend: dnf, name: "{{ item }}", disable_gpg_check: true}
      loop:
        - /srv/loose/noarch/t-loose-1.0-1.noarch.rpm
        - http://127.0.0.1:8000/loose/noarch/t-loose-2.0-1.noarch.rpm
        - /srv/loose/noarch/t-loose-2.0-1.noarch.rpm
        - /srv/loose/noarch/t-loose-1.0-1.noarch.rpm
    - {name: List, dnf: {use_backend: dnf, list: "{{ item }}"}, loop: [t-one, repos, updates], register: r}
    - {name: Facts, package_facts: {manager: rpm}}
    - {name: Show facts, debug: {msg: "{{ ansible_facts.packages['t-two'] + ansible_facts.packages['t-rival'] }}"}}
