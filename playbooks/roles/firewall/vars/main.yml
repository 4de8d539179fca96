opens_firewall: "{{ clusterctl_open_firewall | bool and has_root }}"
other_addresses: "{{ peers | dict2items | rejectattr('key', '==', inventory_hostname) | map(attribute='value.address') | list }}"
firewall_reports: "{{ firewall_look.stdout | from_json }}"
