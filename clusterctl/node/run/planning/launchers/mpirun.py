"""Open MPI's mpirun, once, on the first node. The other nodes' supervisors start its daemons, in place of ssh."""

from __future__ import annotations

from clusterctl.node.run.model.plan import MASTER_PORT, MPI_DAEMON, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher

_SHIM = "clusterctl-rank"
_RSH = "clusterctl-rsh"


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    rendezvous: dict[str, Argument] = {"MASTER_ADDR": context.master_address, "MASTER_PORT": MASTER_PORT}
    if context.node_rank:
        return [{"rank": None, "argv": ["/bin/sh", "-c", MPI_DAEMON], "env": rendezvous}]
    # The names are never dialled. Real ones could be taken for this node's own, or for one another.
    hosts = [f"{f'clusterctl-{at}' if at else 'localhost'}:{worker.procs}" for at, worker in enumerate(context.workers)]
    argv: list[Argument] = [
        "mpirun",
        "--allow-run-as-root",
        *("-np", str(context.world_size), "--host", ",".join(hosts), "--map-by", "slot"),
        *([] if context.has_option("bind_to") else ["--bind-to", "none"]),  # Or a rank and its loaders share a core.
        "--leave-session-attached",  # A daemon that left its supervisor could not be waited for.
        *("--wdir", "/"),  # The shim knows each node's own.
        *context.launcher_args,
        _SHIM,
    ]
    interfaces = {worker.interface for worker in context.workers}
    # Every Docker host has the same address on docker0.
    which, names = ("include", interfaces.pop()) if len(interfaces) == 1 else ("exclude", "lo,docker0,virbr0")
    # As variables, so that the job's own --mca can overrule them. Version 4 reads the first kind, and 5 the second.
    env: dict[str, Argument] = {
        "OMPI_MCA_plm": "rsh",
        "OMPI_MCA_plm_rsh_agent": _RSH,
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "OMPI_MCA_if_base_do_not_resolve": "1",
        f"OMPI_MCA_oob_tcp_if_{which}": names,
        "PRTE_MCA_plm": "ssh",
        "PRTE_MCA_plm_ssh_agent": _RSH,
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        **({} if names == "lo" else {f"PRTE_MCA_oob_tcp_if_{which}": names}),  # It refuses to be told lo.
    }
    return [{"rank": None, "argv": argv, "env": {**env, **rendezvous}}]


def _env(context: LaunchContext) -> dict[str, str]:
    if any(word.startswith("btl") for word in context.launcher_args):
        return {}
    env = {"OMPI_MCA_btl_tcp_if_include": context.workers[context.node_rank].interface}
    # Nodes on one machine, as in a loopback lab, would give their shared memory the same names.
    is_one_machine = len({worker.address for worker in context.workers}) < len(context.workers)
    return {**env, "OMPI_MCA_btl": "self,tcp"} if is_one_machine else env


LAUNCHER = Launcher(
    _starts,
    planned_options=("n", "np", "N", "H", "host", "hostfile", "machinefile", "npernode", "map_by", "wdir", "wd"),
    env=_env,
    tools=lambda context: {_SHIM: "shim", _RSH: "rsh"},
)
