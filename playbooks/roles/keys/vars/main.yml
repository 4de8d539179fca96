cluster_key: "{{ login_home }}/.ssh/clusterctl_{{ clusterctl_cluster }}"
cluster_marker: "# {mark} clusterctl {{ clusterctl_cluster }}"
cluster_key_comment: "clusterctl-{{ clusterctl_cluster }}"
# Between quotes, where ssh also expands %.
cluster_key_in_config: "{{ cluster_key | regex_replace(special_in_quotes, escaped) | replace('%', '%%') }}"
special_in_quotes: '(["\\])'
escaped: '\\\1'
