"""The variables that each kind of training network needs."""

NETWORKS = ("ethernet", "infiniband", "efa", "hccl")
# EFA's adapters are listed among the InfiniBand ones.
NEED_AN_ADAPTER = ("infiniband", "efa")


def network_variables(network: str | None, address: str, interface: str) -> dict[str, str]:
    return {
        None: {},
        # Network plugins, such as the one in NVIDIA's images, ignore the first of these.
        "ethernet": {"NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket"},
        # Left to choose, NCCL silently falls back to TCP, and the run is merely ten times slower.
        "infiniband": {"NCCL_IB_DISABLE": "0", "NCCL_NET": "IB"},
        # Not FI_EFA_USE_DEVICE_RDMA, which aborts on the instances that lack it.
        # Every release of AWS's plugin answers to this name, and without the plugin NCCL then fails.
        # With huge pages, a data loader's fork can fail for lack of memory.
        "efa": {"NCCL_NET": "AWS Libfabric", "FI_PROVIDER": "efa", "FI_EFA_USE_HUGE_PAGE": "0"},
        "hccl": {"HCCL_IF_IP": address, "HCCL_SOCKET_IFNAME": f"={interface}", "HCCL_CONNECT_TIMEOUT": "1200"},
    }[network]
