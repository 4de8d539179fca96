# Tasks to import before apt is asked what is on offer.
- name: Read apt's sources
  apt:
    update_cache: true
    update_cache_retries: 2
    lock_timeout: 600
  changed_when: false
  when: ansible_facts.os_family == 'Debian' and not apt_lists_are_fresh | default(false)

- name: Note that apt's lists are fresh
  set_fact: {apt_lists_are_fresh: true}
