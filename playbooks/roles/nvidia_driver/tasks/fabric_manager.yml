# It refuses to start beside any other version of the driver, and its package has had three names.
- name: Look for Fabric Manager {{ driver_now.version }}
  shell: &find_fabric_manager |
    if [ "$FAMILY" = Debian ]; then
      apt-cache madison nvidia-fabricmanager "nvidia-fabricmanager-${VERSION%%.*}" |
        awk '/Packages$/ { print $1 "=" $3 }'
    else
      dnf -qy repoquery --qf '%{name}-%{version}-%{release}\n' nvidia-fabricmanager nvidia-fabric-manager
    fi | grep -F -e "=$VERSION-" -e "-$VERSION-" | head -n 1
  environment: &driver_version {FAMILY: "{{ ansible_facts.os_family }}", VERSION: "{{ driver_now.version }}"}
  register: first_offer
  changed_when: false

- include_tasks: "{{ cuda_source_tasks }}"
  vars: {source: "{{ cuda_source }}"}
  when: first_offer.stdout == ''

- name: Look for Fabric Manager in NVIDIA's repository
  shell: *find_fabric_manager
  environment: *driver_version
  register: second_offer
  changed_when: false
  when: first_offer.stdout == ''

- name: Check that Fabric Manager is to be had
  fail:
    msg: >-
      No source has Fabric Manager {{ driver_now.version }}, and no other version works with this driver. NVIDIA builds it
      only for its data-centre releases of the driver.
  when: first_offer.stdout == '' and second_offer.stdout == ''

# Ubuntu's depends on the "server" flavour of the driver, and is refused beside another.
- include_tasks: ../../../transaction.yml
  vars:
    wanted: ["{{ first_offer.stdout or second_offer.stdout }}"]
    may_replace: nvidia-fabric-?manager(-[0-9]+)?
    may_change_held: true
    apt_lists_are_fresh: true

- import_tasks: look.yml
