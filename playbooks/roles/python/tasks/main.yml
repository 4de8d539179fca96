- name: Gathering Facts
  setup:
  register: first_look
  failed_when: first_look is failed and 'has no Python' not in first_look.msg

- name: Give the node a Python
  when: "'ansible_facts' not in first_look"
  block:
    - name: Check that Python may be installed
      assert:
        that: clusterctl_use_root | bool
        fail_msg: It has no Python 3.8 or later. Bootstrap installs one, but not without root.
        quiet: true

    - name: Install Python
      debug:
        msg: Until it has a Python, the rest of this node cannot be checked.
      changed_when: true
      when: ansible_check_mode

    - meta: end_host
      when: ansible_check_mode

    # Where the system's own python3 is too old, a newer one goes beside it.
    # `raw` has no environment, and its line shows in ps. So a proxy with a password is not passed on.
    - name: Install Python
      raw: |
        {% if clusterctl_proxy and '@' not in clusterctl_proxy %}
        export http_proxy={{ clusterctl_proxy | quote }} https_proxy={{ clusterctl_proxy | quote }} no_proxy={{ unproxied | quote }}
        {% endif %}
        if command -v apt-get >/dev/null; then
          export DEBIAN_FRONTEND=noninteractive
          apt-get -q update && apt-get -qy -o DPkg::Lock::Timeout=600 --no-install-recommends --no-remove install python3
        elif command -v dnf >/dev/null; then
          if command -v python3 >/dev/null || grep -q platform:el8 /etc/os-release; then name=python3.11; else name=python3; fi
          dnf -y install $name
        elif command -v zypper >/dev/null; then
          zypper --non-interactive install python311
        else
          echo "There is no apt-get, dnf or zypper here. Install Python 3.8 or later by hand." >&2; exit 1
        fi
      vars: {ansible_become: true}

    - name: Gathering Facts
      setup:
