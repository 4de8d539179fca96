- name: Install the clients
  block:
    - include_tasks: ../../../install.yml
      vars:
        wanted: >-
          {{ mount_plan.lacking | reject('==', 'mount-s3') | map('extract', storage_clients[package_family])
             | flatten }}
      when: mount_plan.lacking != ['mount-s3']
  rescue:
    - name: A client is not to be had
      fail:
        msg: >-
          {{ ['The clients could not be installed.',
              'lustre' in mount_plan.lacking
                and "Lustre's is in your storage vendor's repository. Add that, and see clusterctl_lustre_packages.",
              's3fs' in mount_plan.lacking and package_family == 'RedHat' and 's3fs-fuse is in EPEL: enable that.']
             | select | join(' ') }}

- name: Install mount-s3
  when: "'mount-s3' in mount_plan.lacking and can_install and not ansible_check_mode"
  environment: "{{ proxy_environment }}"
  block:
    - import_tasks: ../../../read_apt_sources.yml

    - name: Install mount-s3
      apt:
        deb: "{{ mount_s3_package }}.deb"
        lock_timeout: 600
      when: package_family == 'Debian'

    # Its signature is in a file beside it, which dnf cannot use.
    - name: Install mount-s3
      dnf:
        name: "{{ mount_s3_package }}.rpm"
        disable_gpg_check: true
        lock_timeout: 600
      when: package_family == 'RedHat'

# The options depend on the client's version.
- import_tasks: look.yml

- name: Check for the clients
  fail:
    msg: There is no client here for {{ mount_plan.lacking | join(' or ') }}. Install it, and bootstrap again.
  when: mount_plan.lacking | length > 0 and not ansible_check_mode
