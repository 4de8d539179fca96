# By program and not by package, so that a vendor's MPI or OFED is left as it is.
- name: Look for OpenMPI, pdsh, venv and the InfiniBand tools
  shell: |
    if ! command -v mpirun >/dev/null; then
      # Where Mellanox OFED, the EFA installer, HPC-X, and the images of Azure and NVIDIA keep theirs.
      for folder in /usr/mpi/gcc/openmpi*/bin /opt/amazon/openmpi*/bin /opt/hpcx*/ompi/bin /opt/openmpi*/bin /usr/local/mpi/bin; do
        [ -x "$folder/mpirun" ] && theirs=$folder && break
      done
      if [ -n "$theirs" ] && [ ! -x /usr/lib64/openmpi/bin/mpirun ]; then echo "vendor $theirs"; else echo no mpirun on PATH; fi
    fi
    PATH=$PATH:/usr/sbin:/sbin:/usr/lib64/openmpi/bin${theirs:+:$theirs}
    for program in mpirun pdsh $MORE; do command -v $program >/dev/null || echo $program; done
    python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("ensurepip"))' 2>/dev/null || echo ensurepip
    # An install that was cut short may have brought ensurepip as a mere dependency, which `apt autoremove` would take.
    [ -z "$CUT_SHORT" ] || dpkg -s python3-venv >/dev/null 2>&1 || echo ensurepip
    [ ! -d /etc/pdsh ] || [ -e /etc/pdsh/rcmd_default ] || echo no transport
  environment:
    MORE: "{{ 'ibv_devinfo ibstat ib_write_bw' if wants_infiniband else '' }}"
    CUT_SHORT: "{{ 'yes' if 'unfinished' in surveyed.stdout_lines else '' }}"
  register: lacking
  changed_when: false
  check_mode: false

- name: Install the cluster's tools
  include_tasks: ../../../install.yml
  vars:
    wanted: "{{ lacking_packages }}"
  when: lacking_packages | length > 0

- name: Install MPI and the InfiniBand tools
  include_tasks: optional.yml
  loop: "{{ optional_parts | selectattr('packages') | list }}"
  loop_control: {loop_var: part, label: "{{ part.name }}"}

- name: The vendor's MPI stays
  debug:
    msg: >-
      It has a vendor's Open MPI, which is not on the PATH, so no other is installed. A job with the launcher mpirun
      needs `prepend: {PATH: {{ vendor_mpi ~ '}' }}`.
  when: vendor_mpi != ''

- name: Install pdsh
  include_tasks: pdsh_from_epel.yml
  when: package_family == 'RedHat' and 'pdsh' in lacking.stdout_lines

- name: Make ssh the default transport of pdsh
  copy:
    content: "ssh\n"
    dest: /etc/pdsh/rcmd_default
    mode: "0644"
    force: false
  vars: {ansible_become: "{{ needs_sudo }}"}
  when: has_root and 'no transport' in lacking.stdout_lines or can_install and 'pdsh' in lacking_packages

# RHEL keeps it off the PATH, for `module load`. Its bashrc reads profile.d also for a command that comes by ssh.
- name: Put OpenMPI on the PATH
  copy:
    content: |
      # Written by clusterctl bootstrap.
      command -v mpirun >/dev/null || PATH=$PATH:/usr/lib64/openmpi/bin
    dest: /etc/profile.d/clusterctl-openmpi.sh
    mode: "0644"
  vars: {ansible_become: "{{ needs_sudo }}"}
  when: can_install and package_family == 'RedHat' and 'no mpirun on PATH' in lacking.stdout_lines
