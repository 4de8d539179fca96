debian_packages:
  mpirun: openmpi-bin
  pdsh: pdsh
  ensurepip: python3-venv
