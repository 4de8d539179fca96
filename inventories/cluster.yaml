# Every key but `nodes` is optional. docs/inventory.md describes them all.
name: research
ssh: {user: ubuntu, key: ~/.ssh/id_ed25519}
nodes:
  - 198.51.100.[11-14]
  - name: gpu5
    address: 198.51.100.15
    cluster_address: 203.0.113.15   # What peers dial, when that is not the SSH address.
    slots: 8                        # Default: the GPUs found.
    groups: [h100]
    ssh: {port: 2223}
head: gpu5
work_root: /data/clusterctl
