- hosts: all
  gather_facts: false
  vars:
    case: {about: language, passes: [check, first, second]}
  vars_files: [language/vault/value.yml]
  tasks:
    - {name: An encrypted file, include_vars: language/vault/whole.yml}
    - {name: Values, debug: {msg: "{{ [from_vault_file, vault_value, vault_value | upper, lookup('file', 'language/vault/whole.yml')] }}"}}
    - {name: As content, copy: {content: "{{ vault_value }}", dest: /case/value}}
    - {name: Decrypted, copy: {src: language/vault/whole.yml, dest: /case/plain}}
    - {name: Left encrypted, copy: {src: language/vault/whole.yml, dest: /case/sealed, decrypt: false}}
    - {name: A template, template: {src: language/vault/whole.yml, dest: /case/rendered}}
