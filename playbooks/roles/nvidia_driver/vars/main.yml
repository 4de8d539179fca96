driver_setting: "{{ clusterctl_nvidia_driver | string | lower }}"
driver_is_asked_for: "{{ driver_setting not in ['false', 'no', ''] or chosen_driver_packages | length > 0 }}"
# Empty, where any will do.
driver_asked_for: "{{ driver_setting if driver_setting is match('[0-9]') else '' }}"
driver_to_install: "{{ driver_asked_for or driver_now.version.split('.')[0] or '580' }}"
branch_to_install: "{{ driver_to_install.split('.')[0] }}"
fabric_manager_is_wanted: >-
  {{ has_nvswitch and driver_is_asked_for if clusterctl_fabric_manager == 'auto'
     else clusterctl_fabric_manager | bool }}
may_change_driver: "{{ (driver_is_asked_for or fabric_manager_is_wanted) and can_install and has_systemd }}"

driver_now: "{{ driver_look.stdout | from_json }}"
# An install that was cut short may have left the libraries without the rest.
driver_is_missing: >-
  {{ driver_now.version == '' or not driver_now.works
     and (chosen_driver_packages is not subset(driver_now.packages) if chosen_driver_packages
          else driver_now.is_chosen and not ['nvidia-open', 'cuda-drivers'] | intersect(driver_now.packages)) }}
# One that runs is left alone, however it was installed.
fabric_manager_is_missing: >-
  {{ fabric_manager_is_wanted and not driver_now.fabric_manager_runs
     and (driver_is_missing or driver_now.fabric_manager != driver_now.version) }}

chosen_driver_packages: >-
  {{ clusterctl_nvidia_driver_packages.split() if clusterctl_nvidia_driver_packages is string
     else clusterctl_nvidia_driver_packages }}
driver_package: "{{ 'nvidia-open' if clusterctl_nvidia_modules == 'open' else 'cuda-drivers' }}"
chosen_headers: >-
  {{ clusterctl_kernel_headers.split() if clusterctl_kernel_headers is string else clusterctl_kernel_headers }}
needs_persistence: "{{ clusterctl_nvidia_persistence | bool and driver_now.lacks_persistence }}"

cuda_system: >-
  {{ 'ubuntu' ~ ansible_facts.distribution_version.replace('.', '') if ansible_facts.distribution == 'Ubuntu'
     else {'Debian': 'debian', 'Amazon': 'amzn', 'Fedora': 'fedora'}.get(ansible_facts.distribution, 'rhel')
          ~ ansible_facts.distribution_major_version }}
cuda_folder: >-
  {{ clusterctl_cuda_url.rstrip('/') }}/{{ cuda_system }}/{{ ansible_facts.architecture | replace('aarch64', 'sbsa') }}
cuda_keys:
  ubuntu2204: 3bf863cc.pub
  ubuntu2404: 3bf863cc.pub
  debian12: 3bf863cc.pub
  debian13: 8793F200.pub
  amzn2023: D42D0685.pub
  rhel8: D42D0685.pub
  rhel9: D42D0685.pub
  rhel10: CDF6BA43.pub
cuda_source:
  name: cuda
  url: "{{ cuda_folder }}"
  key_url: "{{ cuda_folder }}/{{ clusterctl_cuda_key or cuda_keys.get(cuda_system, 'cuda-archive-keyring.gpg') }}"
  keyring: /usr/share/keyrings/cuda-archive-keyring.gpg
  pattern: /compute/cuda/repos/
  signs: packages
cuda_source_tasks: ../../../vendor_source/{{ 'apt' if ansible_facts.os_family == 'Debian' else 'dnf' }}.yml
