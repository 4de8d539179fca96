docker_is_asked_for: "{{ clusterctl_docker != 'auto' and clusterctl_docker | bool }}"
docker_is_wanted: "{{ docker_is_asked_for or clusterctl_docker == 'auto' and toolkit_is_wanted }}"

chosen_docker_packages: >-
  {{ clusterctl_docker_packages.split() if clusterctl_docker_packages is string else clusterctl_docker_packages }}
# Debian 13 split the client off. Where the kernel has AppArmor, no container starts without its parser.
docker_debs: >-
  {{ ['docker.io']
     + (['docker-cli', 'docker-buildx'] if ansible_facts.distribution == 'Debian'
        and ansible_facts.distribution_major_version not in ['10', '11', '12'] else [])
     + (['apparmor'] if 'apparmor' in docker_signs.stdout_lines else []) }}
own_docker_rpms:
  Amazon: [docker]
  Fedora: [moby-engine]
  openEuler: [docker]
upstream_docker_rpms: [docker-ce, docker-ce-cli, containerd.io, docker-buildx-plugin]
docker_rpm_folder: >-
  {{ clusterctl_docker_url.rstrip('/') }}/linux/{{ 'rhel' if ansible_facts.distribution == 'RedHat' else 'centos' }}

why_no_services: >-
  {{ '' if not has_root else ' (there is no systemd here)' if can_install else ' (this system is not supported)' }}

docker_group_is_auto: "{{ clusterctl_docker_group | string | lower == 'auto' }}"
login_may_join_docker: >-
  {{ 'free_root' in docker_signs.stdout_lines if docker_group_is_auto else clusterctl_docker_group | bool }}
login_lacks_docker: >-
  {{ needs_sudo and ('outside_group' in docker_signs.stdout_lines or docker_answer.rc != 0 and not ansible_check_mode) }}
