{from_file: "{{ inventory_hostname }}", nested: {a: 1}}
