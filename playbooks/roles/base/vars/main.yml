base_packages:
  ip: {Debian: iproute2, RedHat: iproute}
  time: {Debian: chrony, RedHat: chrony}
  cron: {Debian: cron, RedHat: cronie}
  gcc: {Debian: gcc, RedHat: gcc}
  g++: {Debian: g++, RedHat: gcc-c++}
  make: {Debian: make, RedHat: make}
  git: {Debian: git, RedHat: git-core}
  Python.h: {Debian: python3-dev, RedHat: python3-devel}
build_tools: [gcc, g++, make, git, Python.h]

base_lines: "{{ base_look.stdout_lines }}"
# A container's clock is its host's.
needs_time_sync: "{{ clusterctl_time_sync | bool and 'container' not in base_lines and 'time runs' not in base_lines }}"
idle_time_service: "{{ base_look.stdout | regex_findall('(?m)^time idle (.*)') | first | default('') }}"
time_is_masked: "{{ 'time installed' in base_lines and not idle_time_service }}"
base_lacks: >-
  {{ base_look.stdout | regex_findall('(?m)^lacks (.*)') | reject('in', [] if clusterctl_build_tools | bool else build_tools)
     | list + (['time'] if needs_time_sync and has_systemd and not idle_time_service and not time_is_masked else []) }}
login_limits: >-
  {{ {'memlock': clusterctl_memlock, 'nofile': clusterctl_nofile} | dict2items
     | rejectattr('value', 'in', ['', none]) | items2dict }}
