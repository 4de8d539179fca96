cluster_key: "{{ login_home }}/.ssh/clusterctl_{{ clusterctl_cluster }}"
cluster_marker: "# {mark} clusterctl {{ clusterctl_cluster }}"
