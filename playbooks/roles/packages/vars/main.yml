cluster_packages:
  mpirun: {Debian: [openmpi-bin], RedHat: [openmpi]}
  pdsh: {Debian: [pdsh], RedHat: []}  # See pdsh_from_epel.yml.
  ensurepip: {Debian: [python3-venv], RedHat: [python3-pip]}
  ibv_devinfo: {Debian: [rdma-core, ibverbs-providers, ibverbs-utils], RedHat: [rdma-core, libibverbs-utils]}
  ibstat: {Debian: [infiniband-diags], RedHat: [infiniband-diags]}
  ib_write_bw: {Debian: [perftest], RedHat: [perftest]}
wants_infiniband: "{{ has_infiniband if clusterctl_infiniband == 'auto' else clusterctl_infiniband | bool }}"
lacking_programs: "{{ lacking.stdout_lines | unique | select('in', cluster_packages) | list }}"
lacking_packages: >-
  {{ lacking_programs | select('in', ['pdsh', 'ensurepip']) | map('extract', cluster_packages, package_family) | flatten }}
optional_parts:
  - name: Open MPI
    use: only the launcher mpirun needs it
    packages: "{{ cluster_packages.mpirun[package_family] if 'mpirun' in lacking_programs else [] }}"
  - name: the InfiniBand tools
    use: doctor tells whether the adapters work
    packages: "{{ lacking_programs | select('match', 'ib') | map('extract', cluster_packages, package_family) | flatten }}"
vendor_mpi: "{{ lacking.stdout | regex_findall('(?m)^vendor (.*)') | join }}"
