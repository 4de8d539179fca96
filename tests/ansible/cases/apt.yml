- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    case:
      # The tasks build on each other, so they have their own repeats and their own check mode.
      passes: [first]
      watch: [/case, /usr/sbin/policy-rc.d]
      # A time, and apt's own words.
      ignore: [cache_update_time]
      mask: ['(?<="stdout": ")(\\.|[^"\\])*', '(?<="stderr": ")(\\.|[^"\\])*']
      prepare: |
        apt-get -qq update
        apt-get -qq install --no-install-recommends python3-apt xz-utils
        mkdir -p /srv/repo /srv/next /srv/loose
        build() {
          folder=$1 name=$2 version=$3; shift 3
          rm -rf /tmp/p; mkdir -p /tmp/p/DEBIAN /tmp/p/case
          printf '%s\n' "Package: $name" "Version: $version" "Architecture: all" "Maintainer: M <m@example.test>" \
            "Section: misc" "Description: d" "$@" >/tmp/p/DEBIAN/control
          echo "$version" >/tmp/p/case/$name
          case $name in
            t-conf) echo /case/t-conf >/tmp/p/DEBIAN/conffiles;;
            t-daemon) printf '#!/bin/sh\n/usr/sbin/policy-rc.d x start; echo $? >/case/policy\n' >/tmp/p/DEBIAN/postinst
              chmod 755 /tmp/p/DEBIAN/postinst;;
          esac
          file=/srv/$folder/${name}_$version.deb
          dpkg-deb -Zgzip -b /tmp/p $file
          { cat /tmp/p/DEBIAN/control; echo "Filename: ./${file##*/}"; echo "Size: $(stat -c %s $file)"
            echo "SHA256: $(sha256sum <$file | cut -c-64)"; echo; } >>/srv/$folder/Packages
        }
        for version in 1.0 1.5 2.0; do build repo t-one $version; build repo t-two $version; done
        build repo t-conf 1.0; build repo t-conf 2.0; build repo t-lib 1.0; build repo t-extra 1.0
        build repo t-app 1.0 "Depends: t-lib" "Recommends: t-extra"
        build repo t-real 1.0 "Provides: t-virtual"
        build repo t-rival 1.0 "Conflicts: t-real"
        build repo t-daemon 1.0; build repo t-wild-a 1.0; build repo t-wild-b 1.0; build repo build-essential 1.0
        build next t-two 3.0
        build loose t-loose 1.0 "Depends: t-lib"; build loose t-loose 2.0 "Depends: t-lib"
        printf 'Package: t-source\nBinary: t-source\nVersion: 1.0\nArchitecture: all\nBuild-Depends: t-wild-a\n' >/srv/repo/Sources
        cd /srv/next
        printf 'Suite: next\nNotAutomatic: yes\nDate: Sat, 01 Jan 2022 00:00:00 UTC\nSHA256:\n %s %s Packages\n' \
          $(sha256sum <Packages | cut -c-64) $(stat -c %s Packages) >Release
        printf '%s [trusted=yes] file:/srv/%s ./\n' deb repo deb-src repo deb next >/etc/apt/sources.list
        rm -r /var/lib/apt/lists/*_*
        echo 'APT::Install-Recommends "true";' >/etc/apt/apt.conf.d/99zz
        setsid python3 -m http.server -b 127.0.0.1 -d /srv 8000 >/dev/null 2>&1 &
  tasks:
    - {name: Update, apt: {update_cache: true}, register: r}
    - {name: Fresh enough, apt: {cache_valid_time: 3600}, register: r}
    - {name: Update in check mode, apt: {update_cache: true}, check_mode: true, register: r}
    - {name: Nothing asked, apt: {name: []}, register: r}
    - {name: Would install, apt: {name: t-one}, check_mode: true, register: r}
    - {name: Versions, apt: {name: "t-one=1.0,t-two=1.*,t-conf=1.0"}, register: r}
    - {name: Already there, apt: {pkg: [t-one, t-two=1.*, t-conf>=0.5]}, register: r}
    - {name: There after an update, apt: {name: t-one, update_cache: true}}
    - {name: Unknown, apt: {name: t-unknown}, register: r}
    - {name: Unknown but a pattern to apt, apt: {name: t.lib}, register: r}
    - {name: Unknown in check mode, apt: {name: t-unknown}, check_mode: true, register: r}
    - {name: Unknown version, apt: {name: t-one=9}, register: r}
    - {name: Unknown wildcard, apt: {name: t-unknown*}, register: r}
    - {name: Unknown and absent, apt: {name: t-unknown, state: absent}, register: r}
    - {name: Unknown wildcard and absent, apt: {name: t-unknown*, state: absent}, register: r}
    - {name: Wildcard never installed, apt: {name: t-wild*, state: absent}, register: r}
    - {name: At least, apt: {name: t-one>=1.2}, register: r}
    - {name: Downgrade refused, apt: {name: t-one=1.0}, register: r}
    - {name: Downgrade, apt: {name: t-one=1.0, allow-downgrade: true}}
    - {name: Would hold, dpkg_selections: {name: t-one, selection: hold}, check_mode: true, register: r}
    - {name: Hold, dpkg_selections: {name: t-one, selection: hold}, register: r}
    - {name: Hold again, dpkg_selections: {name: t-one, selection: hold}, register: r}
    - {name: Hold the unknown, dpkg_selections: {name: t-unknown, selection: hold}, register: r}
    - {name: Held, apt: {name: t-one=1.5}}
    - {name: Held but allowed, apt: {name: t-one=1.5, allow_change_held_packages: true}}
    - {name: Release, dpkg_selections: {name: t-one, selection: install}, register: r}
    - {name: Latest, apt: {name: [t-one, t-extra], state: latest, only_upgrade: true}, register: r}
    - {name: Latest again, apt: {name: t-one, state: latest}, register: r}
    - {name: Only upgrade what is missing, apt: {name: t-extra, only_upgrade: true}, register: r}
    - {name: Edit a configuration file, copy: {dest: /case/t-conf, content: mine}}
    - {name: Would upgrade, apt: {upgrade: dist}, check_mode: true, register: r}
    - {name: Upgrade, apt: {upgrade: true, force_apt_get: true}, register: r}
    - {name: Upgrade again, apt: {name: "*", state: latest}, register: r}
    - {name: Another release, apt: {name: t-two, state: latest, default_release: next}}
    - {name: Virtual, apt: {name: t-virtual}, register: r}
    - {name: Virtual again, apt: {name: t-virtual}, register: r}
    - {name: Virtual and latest, apt: {name: t-virtual, state: latest}, register: r}
    - {name: Virtual and absent, apt: {name: t-virtual, state: absent}, register: r}
    - {name: Removal refused, apt: {name: t-rival, fail_on_autoremove: true}, register: r}
    - {name: Wildcard, apt: {name: t-wild-*}, register: r}
    - {name: Wildcard again, apt: {name: t-wild-*}, register: r}
    - {name: Wildcard absent, apt: {name: t-wild-*, state: absent}, register: r}
    - {name: Build dependencies, apt: {name: t-source, state: build-dep}, register: r}
    - {name: Build dependencies again, apt: {name: t-source, state: build-dep}, register: r}
    - {name: Without recommends, apt: {name: t-app, install_recommends: false}}
    - {name: Another version absent, apt: {name: t-app=0.1, state: absent}, register: r}
    - {name: Would remove, apt: {name: t-app, state: absent}, check_mode: true, register: r}
    - {name: Remove, package: {name: [t-app, t-conf], state: absent}, register: r}
    - {name: Removed already, apt: {name: t-conf, state: absent}, register: r}
    - {name: What is left, shell: "grep -r . /case | sort", register: left}
    - {name: Show what is left, debug: {msg: "{{ left.stdout_lines }}"}}
    - {name: Purge, apt: {name: t-conf, state: absent, purge: true}, register: r}
    - {name: Would autoremove, apt: {autoremove: true}, check_mode: true, register: r}
    - {name: Autoremove, apt: {autoremove: true}, register: r}
    - {name: Autoremove again, apt: {autoremove: true}, register: r}
    - {name: Autoclean, apt: {autoclean: true}, register: r}
    - {name: Clean, apt: {clean: true}, register: r}
    - {name: Policy, package: {name: t-daemon, state: present, use: apt, policy_rc_d: 101}, register: r}
    - {name: Would install a file, apt: {deb: /srv/loose/t-loose_1.0.deb}, check_mode: true, register: r}
    - {name: File, apt: {deb: /srv/loose/t-loose_1.0.deb}, register: r}
    - {name: File again, apt: {deb: /srv/loose/t-loose_1.0.deb}, register: r}
    - {name: URL, apt: {deb: "http://127.0.0.1:8000/loose/t-loose_2.0.deb"}, register: r}
    - {name: Older file, apt: {deb: /srv/loose/t-loose_1.0.deb}, register: r}
    - {name: Older file allowed, apt: {deb: /srv/loose/t-loose_1.0.deb, allow_downgrade: true}}
    - {name: Missing file, apt: {deb: /srv/none.deb}, register: r}
    - {name: File and absent, apt: {deb: /srv/loose/t-loose_1.0.deb, state: absent}, register: r}
    - {name: A dependency is now wanted, apt: {name: t-lib}, register: r}
    - {name: So it stays, apt: {name: t-loose, state: absent, autoremove: true}}
    - {name: It did stay, command: test -e /case/t-lib}
    - {name: With recommends, apt: {name: t-app}}
    - {name: Break, command: dpkg -r --force-depends t-lib}
    - {name: Fix with nothing missing, apt: {state: fixed}, register: r}
    - {name: Fix, apt: {name: t-lib, state: fixed}, register: r}
    - {name: Leave one behind, apt: {name: t-app, state: absent}}
    - {name: Autoremove with an update, apt: {autoremove: true, cache_valid_time: 3600}, register: r}
    - {name: Autoremove with autoclean, apt: {autoremove: true, autoclean: true}, register: r}
    - {name: Autoremove with clean, apt: {autoremove: true, clean: true}, register: r}
    - {name: Autoremove with nothing to remove, apt: {name: t-app, state: absent, autoremove: true}, register: r}
    - {name: Clean and more, apt: {name: t-one, clean: true, autoclean: true, autoremove: true}, register: r}
    - {name: Facts, package_facts: {}}
    - name: Show facts
      debug: {msg: "{{ [ansible_facts.packages['t-two'], ansible_facts.packages['t-real'], 't-conf' in ansible_facts.packages] }}"}
    - {name: Marks, command: "apt-mark showauto ^t-", register: marks}
    - {name: Show marks, debug: {msg: "{{ marks.stdout_lines }}"}}
