# Tasks to include, as root. Makes a vendor's flat apt repository usable, or leaves apt's sources as they were.
# `source` has: name, url, key_url, keyring, and pattern (which matches the vendor's other addresses and list files).
# The keyring is where the vendor's own instructions put it, so that following them later brings no conflict.
- name: Use the repository of {{ source.name }}
  vars:
    our_list: /etc/apt/sources.list.d/clusterctl-{{ source.name }}.list
    sources_program: "{{ lookup('file', role_path ~ '/../../vendor_source/apt_sources.py') }}"
    found_sources: "{{ source_search.stdout | from_json }}"
  block:
    - name: Look for the repository among apt's sources
      command:
        argv: ["{{ ansible_facts.python.executable }}", -I, "-", find]
        stdin: "{{ sources_program }}"
      environment:
        REQUEST: "{{ {'url': source.url, 'pattern': source.pattern, 'ours': our_list} | to_json }}"
      register: source_search
      changed_when: false

    - name: Look for its keyring
      stat:
        path: "{{ source.keyring }}"
      register: keyring_before

    - name: Make apt accept the repository
      block:
        - name: Fetch the key of {{ source.name }}
          apt_key: &fetch_key
            url: "{{ source.key_url }}"
            keyring: "{{ source.keyring }}"
          when: not found_sources.is_listed

        - name: List the repository of {{ source.name }}
          copy: &list_repository
            content: "deb [signed-by={{ source.keyring }}] {{ source.url }} /\n"
            dest: "{{ our_list }}"
            mode: "0644"
          when: not found_sources.is_listed

        # One repository under two keyrings stops apt altogether.
        - name: Give way to the node's own entry
          file: &unlist_repository
            path: "{{ our_list }}"
            state: absent
          when: found_sources.is_listed

        - name: Read apt's sources
          apt: &read_sources
            update_cache: true
            update_cache_retries: 2
            lock_timeout: 600
          register: first_reading
          changed_when: false
          failed_when: first_reading is failed and not found_sources.theirs

        - name: Try without the vendor's older entries
          when: first_reading.cache_updated is not defined
          block:
            - name: Comment out the entries that apt rejects
              command:
                argv: ["{{ ansible_facts.python.executable }}", -I, "-", set-aside]
                stdin: "{{ sources_program }}"
              environment: &their_entries {REQUEST: "{{ found_sources.theirs | to_json }}"}

            - name: Fetch the key of {{ source.name }}
              apt_key: *fetch_key

            - name: List the repository of {{ source.name }}
              copy: *list_repository

            - name: Read apt's sources again
              apt: *read_sources
              changed_when: false

            - name: Older entries were set aside
              debug:
                msg: >-
                  apt could not update with NVIDIA's entries in {{ found_sources.theirs | join(', ') }}.
                  They are now comments there, and {{ our_list }} takes their place.
      rescue:
        - name: Take the repository away again
          file: *unlist_repository

        - name: Take its key away again
          file:
            path: "{{ source.keyring }}"
            state: absent
          when: not keyring_before.stat.exists

        - name: Put the older entries back
          command:
            argv: ["{{ ansible_facts.python.executable }}", -I, "-", restore]
            stdin: "{{ sources_program }}"
          environment: *their_entries
          when: found_sources.theirs | length > 0

        - name: apt rejected the repository
          fail:
            msg: apt cannot use {{ source.url }}. Its sources are as they were before.
