- name: Check the container's variables
  fail:
    msg: "{{ item.name }} must be {{ item.expected }}."
  loop:
    - {name: clusterctl_ssh_container_image, pattern: '[A-Za-z0-9][\w.:/@-]*', expected: an image's name}
    - {name: clusterctl_ssh_container_name, pattern: '[A-Za-z0-9][\w.-]+', expected: "letters, digits, '.', '_' and '-'"}
    - {name: clusterctl_ssh_container_port, pattern: '[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}', expected: a port}
    - {name: clusterctl_ssh_container_engine, pattern: 'auto|docker|podman', expected: "docker, podman or auto"}
  loop_control: {label: "{{ item.name }}"}
  when:
    - clusterctl_ssh_container_image is truthy
    - lookup('vars', item.name) | string is not match('(' ~ item.pattern ~ ')(?!.|\n)')
