- name: Check clusterctl_docker
  fail:
    msg: clusterctl_docker is '{{ clusterctl_docker }}'. Set it to true, false or auto.
  when: clusterctl_docker | string | lower not in ['auto', 'true', 'false', 'yes', 'no']

- name: Check clusterctl_docker_group
  fail:
    msg: clusterctl_docker_group is '{{ clusterctl_docker_group }}'. Set it to true, false or auto.
  when: clusterctl_docker_group | string | lower not in ['auto', 'true', 'false', 'yes', 'no']

- include_tasks: provide.yml
  when: docker_is_wanted
