# Until this is done apt refuses all work, and a program may be there without its libraries or links.
# A failure is left for the next install to report: the package may be the user's own, and there may be no next install.
- name: Finish an install that was cut short
  shell: |
    apt_install() {
      apt-get -qy --fix-broken --no-remove --no-install-recommends -o DPkg::Lock::Timeout=600 \
        -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold install "$@"
    }
    dpkg --force-confdef --force-confold --configure -a
    # The package that was being unpacked must be unpacked again, which neither dpkg nor apt does by itself.
    damaged=$(dpkg-query -Wf '${db:Status-Abbrev} ${binary:Package}=${Version}\n' | sed -nE 's/^i(H.|.R) //p')
    # To name a half-installed package marks it as wanted for its own sake.
    dependencies=$([ -z "$damaged" ] || apt-mark showauto $(echo "$damaged" | cut -d= -f1))
    [ -z "$damaged" ] || apt_install --reinstall $damaged || { apt_install; apt_install --reinstall $damaged; }
    [ -z "$dependencies" ] || apt-mark auto $dependencies
    apt_install
  vars: {ansible_become: "{{ needs_sudo }}"}
  environment: "{{ proxy_environment | combine({'DEBIAN_FRONTEND': 'noninteractive'}) }}"
  register: finishing
  changed_when: finishing.rc == 0
  failed_when: false
