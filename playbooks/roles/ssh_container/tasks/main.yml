- include_tasks: provide.yml
  when: clusterctl_ssh_container_image is truthy

- name: The containers of nodes that have left can still log in
  fail:
    msg: >-
      {{ container_register }} lists {{ departed_containers | join(', ') }}. To shut them out of the other containers,
      bootstrap with clusterctl_ssh_container_image set. If the containers are gone, delete that file.
  run_once: true
  when: not clusterctl_ssh_container_image and departed_containers | length > 0
