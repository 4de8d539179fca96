# For one environment, `work`.
- name: Make it
  when: inventory_hostname in work.nodes and writes_here
  block:
    - name: Fetch {{ work.title }}
      bootstrap_environments: {step: fetch, name: "{{ work.name }}"}
      delegate_to: localhost
      connection: local
      register: environments_bundle

    - name: Send {{ work.title }}
      copy:
        src: "{{ environments_bundle.folder }}/"
        dest: "{{ login_home }}/clusterctl/envs/.work/{{ work.name }}/sent"
      diff: false
      when: environments_bundle.folder | length > 0

    - name: Choose the versions of {{ work.title }}
      bootstrap_environments: {step: resolve, name: "{{ work.name }}"}
      environment: "{{ proxy_environment }}"

    - name: Install {{ work.title }}
      bootstrap_environments: {step: install, name: "{{ work.name }}"}
      environment: "{{ proxy_environment }}"
