- import_tasks: ../../../read_apt_sources.yml

- name: Look for the kernel's headers
  shell: |
    if [ "$FAMILY" = Debian ]; then
      own=linux-headers-$KERNEL
      is_offered() { LC_ALL=C apt-cache policy "$1" | grep -A2 -Fx "$1:" | grep -q 'Candidate: [0-9]'; }
      # The metapackage that brings new kernels has a twin that brings their headers. dnf needs none for that.
      for flavour in $(dpkg-query -Wf '${db:Status-Abbrev}${Package}\n' | sed -nE 's/^.i.linux-image-([a-z])/\1/p'); do
        case $flavour in unsigned-* | *-dbg) continue ;; esac
        if is_offered "linux-headers-$flavour"; then echo "linux-headers-$flavour"; fi
      done
    else
      own=kernel-devel-$KERNEL
      is_offered() { offers=$(dnf -qy repoquery "$1") || exit; [ -n "$offers" ]; }
    fi
    if [ -e "/lib/modules/$KERNEL/build/Makefile" ]; then :; elif is_offered "$own"; then echo "$own"; else echo gone; fi
  environment: {FAMILY: "{{ ansible_facts.os_family }}", KERNEL: "{{ ansible_facts.kernel }}"}
  register: header_offers
  changed_when: false
  when: not chosen_headers

- name: Check that the kernel's headers are to be had
  fail:
    msg: >-
      No source has the headers of the running kernel, {{ ansible_facts.kernel }}, so the driver's module cannot be built.
      Repositories drop old kernels: upgrade the kernel
      (`{{ 'apt-get dist-upgrade' if ansible_facts.os_family == 'Debian' else 'dnf upgrade kernel' }}`), reboot, and
      bootstrap again. If its headers go by another name, set clusterctl_kernel_headers.
  when: not chosen_headers and 'gone' in header_offers.stdout_lines

- include_tasks: ../../../transaction.yml
  vars:
    wanted: "{{ chosen_headers or header_offers.stdout_lines }}"
  when: (chosen_headers or header_offers.stdout_lines) | length > 0
