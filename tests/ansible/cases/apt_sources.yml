- hosts: node1
  gather_facts: false
  become: true
  ignore_errors: true
  vars:
    first: A6832BE0A13B94F67CA3A7699C2C5F424F442820
    second: 2BC45AD650623401BF11FE9A74D9C0E68A6E83A9
    one: deb [trusted=yes] http://127.0.0.1:8000/one ./
    case:
      # The tasks build on each other, so they have their own repeats and their own check mode.
      passes: [first]
      watch: [/case, /etc/apt/sources.list, /etc/apt/sources.list.d, /etc/apt/keyrings]
      # Ansible evens out the spacing of every line of a file that it changes.
      mask: ['(?<=[b\]]) +(?=\[trusted|file:)']
      prepare: |
        apt-get -qq update
        apt-get -qq install --no-install-recommends python3-apt python3-debian gpg gpg-agent
        mkdir -p /srv/one /srv/two /srv/signed
        touch /srv/one/Packages /srv/two/Packages /srv/signed/Packages
        cd /srv/signed
        printf 'Date: Sat, 01 Jan 2022 00:00:00 UTC\nSHA256:\n %s 0 Packages\n' $(sha256sum <Packages | cut -c-64) >Release
        gpg -q --batch --passphrase '' --quick-gen-key signer ed25519 sign never
        gpg --clearsign -o InRelease Release
        gpg -a --export >key.asc
        rm /etc/apt/trusted.gpg.d/*
        printf '# Mine\n\n# deb [trusted=yes] file:/srv/two ./ # off\ndeb  [trusted=yes]  file:/srv/one ./\n' >/etc/apt/sources.list
        echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT";' >/etc/apt/apt.conf.d/99zz
        setsid python3 -m http.server -b 127.0.0.1 -d /srv 8000 >/dev/null 2>&1 &
  tasks:
    - {name: Keys, copy: {src: keys/, dest: /srv/}}
    - {name: Binary key, command: gpg --dearmor -o /srv/second.gpg /srv/second.asc}

    - {name: Would add a key, apt_key: {url: "http://127.0.0.1:8000/first.asc"}, check_mode: true, register: r}
    - {name: Key by URL, apt_key: {url: "http://127.0.0.1:8000/first.asc"}, register: r}
    - {name: Key by file, apt_key: {file: /srv/first.asc}, register: r}
    - {name: Known by its id, apt_key: {id: "0x{{ first[-8:] | lower }}", url: "http://127.0.0.1:8000/none"}, register: r}
    - {name: Key by data, apt_key: {data: "{{ lookup('file', 'keys/second.asc') }}", id: "{{ second }}"}, register: r}
    - {name: Key absent, apt_key: {id: "{{ second }}", state: absent}, register: r}
    - {name: Key absent again, apt_key: {id: "{{ second[-16:] }}", state: absent}, register: r}
    - {name: Own keyring, apt_key: {file: /srv/second.gpg, keyring: /etc/apt/trusted.gpg.d/own.gpg}, register: r}
    - {name: Known from another keyring, apt_key: {file: /srv/second.asc}, register: r}
    - {name: Absent by file, apt_key: {file: /srv/second.asc, state: absent}, register: r}
    # Ansible adds an expired key, or one with another id, before it fails.
    - {name: An expired key, apt_key: {file: /srv/lapsed.asc}, changed_when: false}
    - {name: Plant it, copy: {src: keys/lapsed.asc, dest: /etc/apt/trusted.gpg.d/}}
    - {name: It is renewed, apt_key: {file: /srv/renewed.asc}, loop: [once, again], register: r}
    - {name: Another id, apt_key: {file: /srv/first.asc, id: "0123456789ABCDEF"}, changed_when: false}
    - {name: Not an id, apt_key: {id: nonsense, state: absent}}
    - {name: Not a key, apt_key: {data: nonsense}}
    - {name: No key there, apt_key: {url: "http://127.0.0.1:8000/none"}}

    - {name: Would add, apt_repository: {repo: "{{ one }}"}, check_mode: true, register: r}
    - {name: Add, apt_repository: {repo: "{{ one }}"}, register: r}
    - {name: Add again, apt_repository: {repo: "{{ one }}", filename: other}, register: r}
    - {name: Spaced otherwise, apt_repository: {repo: "deb [trusted=yes] file:/srv/one ./"}, register: r}
    - {name: Switched on, apt_repository: {repo: "deb [trusted=yes] file:/srv/two ./", update_cache: false}, register: r}
    - name: Named
      apt_repository: {repo: "{{ item }}", filename: named, mode: "0640", update-cache: false}
      loop: ["deb [trusted=yes] http://127.0.0.1:8000/two ./ # why", "deb-src http://127.0.0.1:8000/gone a main"]
      register: r
    - {name: One line absent, apt_repository: {repo: "deb-src http://127.0.0.1:8000/gone a main", state: absent}, register: r}
    - {name: Last line absent, apt_repository: {repo: "{{ one }}", state: absent}, register: r}
    - {name: Absent again, apt_repository: {repo: "{{ one }}", state: absent}, register: r}
    - {name: Not a source, apt_repository: {repo: nonsense}, register: r}
    - name: Unsigned is taken back
      apt_repository: &signed {repo: "deb http://127.0.0.1:8000/signed ./", update_cache_retries: 1, update_cache_retry_max_delay: 1}
      register: r
    - {name: Its key, apt_key: {url: "http://127.0.0.1:8000/signed/key.asc"}}
    - {name: Signed, apt_repository: *signed, register: r}
    - name: Names from addresses
      apt_repository: {repo: "{{ item }}", update_cache: false}
      loop: ["deb [arch=amd64 signed-by=/a.gpg] https://me:word@a-b.example.test/x_y/1.0/$(ARCH) /", "deb file:///srv/x a b"]
      register: r

    - name: Would write a stanza
      deb822_repository: &stanza
        name: My Repo_1.x
        types: [deb, deb-src]
        uris: http://127.0.0.1:8000/one
        suites: stable
        components: [main, contrib]
        architectures: amd64
        signed_by: http://127.0.0.1:8000/first.asc
        enabled: false
        by_hash: true
        check_valid_until: false
        date_max_future: 5
        inrelease_path: x
        pdiffs: false
      check_mode: true
      register: r
    - {name: Stanza, deb822_repository: *stanza, register: r}
    - {name: Stanza again, deb822_repository: *stanza, register: r}
    - name: Kinds of key
      deb822_repository: {name: "{{ item.name }}", uris: "file:/srv/one", suites: ./, signed_by: "{{ item.key }}", mode: "0600"}
      loop:
        - {name: binary, key: "http://127.0.0.1:8000/second.gpg"}
        - {name: gone, key: "http://127.0.0.1:8000/second.asc"}
        - {name: path, key: /srv/first.asc}
        - {name: inline, key: "{{ lookup('file', 'keys/second.asc') }}"}
      register: r
    - {name: Stanza absent, deb822_repository: {name: gone, state: absent}, register: r}
    - {name: Stanza absent again, deb822_repository: {name: gone, state: absent}, register: r}
