"""The steps of bootstrap's role `environment`. They carry data between the nodes and the code that decides."""

import asyncio
import os
import weakref
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from clusterctl import shipped
from clusterctl.environments import torch_builds
from clusterctl.environments.config import VARIABLES, ConfigReader
from clusterctl.environments.plan import Statuses, compare
from clusterctl.node.environments import activated, installer, status
from clusterctl.node.environments.model import Bundle, Gpus, InstallPlan, Lock, NodeConfig, digest
from clusterctl.node.environments.offline import bundle
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call

_ROOT = "~/clusterctl"
_Step = Literal["read", "inspect_gpus", "choose_torch", "inspect", "compare", "fetch", "resolve", "install", "verify"]


class _Rollout:
    """What the steps of one run share. It has passwords, and a lock for each node, so it is kept out of variables."""

    def __init__(self, call: Call) -> None:
        beside_playbooks = Path(call.scope.get("role_path", "."), "../../../jobs").resolve()
        folders = [Path("jobs").resolve(), beside_playbooks, shipped.JOBS]
        self.configs: dict[str, NodeConfig] = {}
        self._reader = ConfigReader(Path(call.scope["inventory_dir"]), folders)
        self._gpus: dict[str, Gpus] = {}
        self._found: dict[str, Statuses] = {}
        self._outside: dict[str, NodeConfig] = {}  # The nodes outside the limit, with what each was asked about.
        self._work: dict[str, dict[str, InstallPlan]] = {}
        self._fetching = asyncio.Lock()
        self._bundles: dict[str, Bundle] = {}
        self._resolved: dict[tuple[str, str], Lock] = {}

    async def read(self, call: Call, node: str, name: str) -> Result:
        variables = {each: call.scope[each] for each in VARIABLES}
        self.configs[node] = self._reader.read(node, variables, {each: call.scope.place_of(each) for each in VARIABLES})
        self._outside.pop(node, None)  # It may have been outside an earlier play.
        self._found.pop(node, None)
        return {}

    async def inspect_gpus(self, call: Call, node: str, name: str) -> Result:
        """Nodes outside the limit are asked only if there is a build of torch to choose."""
        if (asked := name or node) == node:
            matters = bool(self.configs[node]["definitions"])
        else:
            wants_torch = any("torch==" in str(each["definitions"]) for each in self.configs.values())
            matters = wants_torch and any(not each["torch"] for n, each in self._gpus.items() if n in self.configs)
        if matters:
            self._gpus[asked] = await (await call.agent()).call(status.inspect_gpus, _ROOT)
        return {"skipped": not matters}

    async def choose_torch(self, call: Call, node: str, name: str) -> Result:
        self.configs |= self._reader.for_gpus(self._gpus)
        return {}

    async def inspect(self, call: Call, node: str, name: str) -> Result:
        config, asked = self.configs[node], name or node
        if not config["definitions"]:
            return {"skipped": True, "missing": []}
        family = call.scope.view()["ansible_facts"]["os_family"] if asked == node else ""
        agent, variables = await call.agent(), call.settings["environment"]
        self._found[asked], missing = await agent.call(status.inspect, _ROOT, config, family, variables)
        if asked != node:
            self._outside[asked] = config
        return {"missing": missing}

    async def compare(self, call: Call, node: str, name: str) -> Result:
        nodes = [*call.scope["ansible_play_hosts"], *self._outside]
        found = {each: self._found[each] for each in nodes if each in self._found}
        plan = compare(self.configs | self._outside, found, self._outside, datetime.now(UTC).isoformat())
        self._work, self._resolved, work = plan["work"], {}, []
        for name, plans in self._work.items():
            packages = self.configs[next(iter(plans))]["definitions"][name]["packages"]
            title = ", ".join(packages) if name == "default" and packages else f"the environment {name}"
            work.append({"name": name, "title": title, "nodes": list(plans)})
        return {**plan, "work": work}

    async def fetch(self, call: Call, node: str, name: str) -> Result:
        """Of the nodes with equal needs, the first fetches for all."""
        if not self.configs[node]["through_controller"]:
            return {"skipped": True, "folder": ""}
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "clusterctl/wheels")
        here = replace(call, find_route=lambda: replace(call.route, python=None))  # The Python that has our pip.
        async with self._fetching:
            if is_first := (key := self._bundle_key(node, name)) not in self._bundles:
                needs = {"name": name, "config": self.configs[node], "plan": self._work[name][node]}
                self._bundles[key] = (await here.on_node(bundle.fetch, cache=str(cache), **needs))["bundle"]
        folder = "" if self._bundles[key]["problem"] else self._bundles[key]["folder"]
        return {"changed": is_first, "skipped": not is_first, "folder": folder}

    async def resolve(self, call: Call, node: str, name: str) -> Result:
        """If it fails, each node tries for itself. They then fail alike, or are compared afterwards."""
        if self._work[name][node]["resolver"] != node:
            return {"skipped": True}
        if lock := (await self.install(call, node, name, only_resolve=True)).get("lock"):
            self._resolved[name, node] = lock
        return {"changed": bool(lock)}

    async def install(self, call: Call, node: str, name: str, only_resolve: bool = False) -> Result:
        plan, sent = self._work[name][node], self._bundles.get(self._bundle_key(node, name))
        if lock := self._resolved.get((name, plan["resolver"])):
            plan = plan | {"reference": lock, "is_strict": True}
        needs = {"name": name, "config": self.configs[node], "plan": plan, "bundle": sent}
        return await call.on_node(installer.install, root=_ROOT, only_resolve=only_resolve, **needs)

    async def verify(self, call: Call, node: str, name: str) -> Result:
        config = self.configs[node]
        if not (wanted := [each for each in config["definitions"].values() if not torch_builds.is_for_cpus(each)]):
            return {"skipped": True}
        result = await call.on_node(activated.check_torch, root=_ROOT, definitions=wanted, access=config["access"])
        if not result.get("problems"):
            return result
        advice = torch_builds.advice(await (await call.agent()).call(status.inspect_gpus, _ROOT))
        return {"failed": True, "msg": "\n".join([*result["problems"], advice])}

    def _bundle_key(self, node: str, name: str) -> str:
        return digest(name, self.configs[node], self._work[name][node])


# Each run of a playbook has routes of its own.
_ROLLOUTS: weakref.WeakKeyDictionary[object, _Rollout] = weakref.WeakKeyDictionary()


@module()
async def bootstrap_environments(call: Call, *, step: _Step, name: str = "") -> Result:
    """`name` is the environment that a step installs, or the node outside the limit that it inspects."""
    if call.check and step in ("fetch", "resolve", "install"):
        return {"skipped": True, "folder": ""}
    rollout = _ROLLOUTS.get(call.routes) or _ROLLOUTS.setdefault(call.routes, _Rollout(call))
    if (node := call.scope["inventory_hostname"]) not in rollout.configs and step != "read":
        await rollout.read(call, node, name)
    return dict(await getattr(rollout, step)(call, node, name))
