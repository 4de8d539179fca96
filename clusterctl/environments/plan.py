"""From the state of each node's environments to what it must install. All of it is pure."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple, TypedDict

from clusterctl.node.environments.model import Definition, InstallPlan, Lock, NodeConfig, Status, Versions, digest
from clusterctl.node.modules.packages.requirements import project_of

Statuses = dict[str, Status]

# A new venv has whichever of these came with the node's Python.
_UNCOMPARED = ("setuptools", "wheel")
_MOST_NAMED = 4


class Decision(NamedTuple):
    install: InstallPlan | None = None
    reason: str = ""
    note: str = ""


class Plan(TypedDict):
    work: dict[str, dict[str, InstallPlan]]  # By environment and node. The others are lines for the user, by node.
    problems: dict[str, list[str]]
    reasons: dict[str, list[str]]
    notes: dict[str, list[str]]


def compare(configs: dict[str, NodeConfig], found: dict[str, Statuses], outside: Collection[str], now: str) -> Plan:
    """`found` is by node and environment. The nodes `outside` the limit can be followed, and get nothing to do."""
    plan = Plan(work={}, problems={}, reasons={}, notes={})
    for name in dict.fromkeys(name for each in found.values() for name in each):
        statuses = {node: each[name] for node, each in found.items() if name in each}
        sound = {node: status for node, status in statuses.items() if not status["problem"]}
        decisions = _decide(name, sound, configs, outside, now)
        for node in (each for each in statuses if each not in outside):
            if node not in sound:
                plan["problems"].setdefault(node, []).append(f"{name}: {statuses[node]['problem']}")
            elif install := decisions[node].install:
                plan["reasons"].setdefault(node, []).append(f"{name}: {decisions[node].reason}")
                plan["work"].setdefault(name, {})[node] = install
            elif decisions[node].note:
                plan["notes"].setdefault(node, []).append(f"{name}: {decisions[node].note}")
    return plan


def _decide(
    name: str, statuses: Statuses, configs: dict[str, NodeConfig], outside: Collection[str], now: str
) -> dict[str, Decision]:
    definitions = {node: configs[node]["definitions"][name] for node in statuses}
    groups: dict[str, Statuses] = defaultdict(dict)
    for node, status in statuses.items():
        groups[_group_key(definitions[node], status)][node] = status

    decisions = {}
    for alike in groups.values():
        definition = definitions[next(iter(alike))]
        peers = {n: r for n, r in statuses.items() if definitions[n]["fingerprint"] == definition["fingerprint"]}
        leader, any_leader = _leader(alike, definition), _leader(peers, definition)
        # Without one, what some node has now is the best start: a change then moves no more than it must.
        followed = leader or _oldest(alike) or any_leader or _oldest(peers)
        reference = _effective_lock(statuses[followed], definition) if followed else None
        waiting = [node for node in alike if node not in outside and not configs[node]["through_controller"]]
        resolver = "" if leader or len(waiting) < 2 else followed if followed in waiting else waiting[0]
        for node, status in alike.items():
            plan = InstallPlan(
                platform=status["platform"],
                reference=reference,
                is_strict=bool(leader),
                redo="",
                repairs={},
                resolved=reference["resolved"] if reference and leader else now,
                resolver=resolver if node in waiting else "",
                needs_conda=status["needs_conda"],
            )
            decisions[node] = _decision(status, plan, "its lock" if node == leader else leader, statuses.get(leader))
            if status["is_ready"] and not decisions[node].install and any_leader and any_leader not in alike:
                theirs = _effective_lock(statuses[any_leader], definition)
                other = _differences(status, theirs, any_leader, exactly=False)
                decisions[node] = Decision(note=other and f"{other}. The two differ in platform or in pip's arguments.")
    return decisions


def _group_key(definition: Definition, status: Status) -> str:
    """Nodes of one group can have the very same packages."""
    platform = status["platform"]
    python = platform["python"].rpartition(".")[0]
    return digest(definition["fingerprint"], definition["pip_args"], platform["machine"], platform["glibc"], python)


def _decision(status: Status, plan: InstallPlan, leader: str, of_leader: Status | None) -> Decision:
    lock, reference = status["lock"], plan["reference"]
    if not lock:
        return Decision(plan, "it is not made yet")
    differences = _differences(status, reference, leader) if reference and plan["is_strict"] else ""
    if not status["is_ready"]:
        return Decision(plan, "it lacks part of its definition")
    if not reference or not of_leader or not differences:
        return Decision()
    if not status["has_lock_file"]:
        return Decision(note=f"{differences}. It has no lock, so it is left as it is. Delete it to have it made again.")
    # If it has another lock, then what it built was built against other versions.
    plan["redo"] = "packages" if lock["resolved"] == plan["resolved"] else "all"
    plan["repairs"] = {
        name: version
        for name, version in reference["versions"].items()
        if name in lock["versions"] and status["versions"].get(name) != version == of_leader["versions"].get(name)
    }
    return Decision(plan, differences)


def _oldest(statuses: Statuses) -> str:
    times = {node: status["lock"]["resolved"] for node, status in statuses.items() if status["lock"]}
    return min(times, key=times.__getitem__, default="")


def _leader(statuses: Statuses, definition: Definition) -> str:
    """The node to follow. Of those with the oldest lock it has what most have, and in a tie what its lock says."""
    locks = {
        node: lock
        for node, status in statuses.items()
        if (lock := status["lock"]) and lock["fingerprint"] == definition["fingerprint"]
    }
    oldest = min((lock["resolved"] for lock in locks.values()), default="")
    present = {node: _present(statuses[node]) for node, lock in locks.items() if lock["resolved"] == oldest}
    votes = Counter(map(digest, present.values()))
    unchanged = {node for node in present if present[node] == _versions(locks[node])}
    return max(present, key=lambda node: (votes[digest(present[node])], node in unchanged), default="")


def _effective_lock(status: Status, definition: Definition) -> Lock | None:
    """Its lock, with what was changed by hand, unless the definition says which version that package has."""
    lock = status["lock"]
    if not lock:
        return None
    lines = [line for text in definition["files"].values() for line in text.splitlines()]
    words = [word for step in definition["steps"] for word in step["argv"]]
    specified = {project_of(each) for each in words + lines if set("<>=") & set(each.partition(";")[0])}
    moved = {
        name: version
        for name, version in status["versions"].items()
        if lock["versions"].get(name, version) != version and name not in specified
    }
    conda = {each["name"]: each for each in lock["conda"] + status["conda"]}
    after_step = {key: versions | moved for key, versions in lock["after_step"].items()}
    return {**lock, "versions": lock["versions"] | moved, "after_step": after_step, "conda": list(conda.values())}


def _versions(holder: Lock | Status, exactly: bool = True) -> Versions:
    pip = {name: version if exactly else version.split("+")[0] for name, version in holder["versions"].items()}
    conda = {f"conda's {each['name']}": each["version"] + f" {each['build']}" * exactly for each in holder["conda"]}
    return {name: version for name, version in {**pip, **conda}.items() if name not in _UNCOMPARED}


def _present(status: Status, exactly: bool = True) -> Versions:
    """What it now has of the locked packages. What the user added is their own business."""
    now = _versions(status, exactly)
    return {name: now.get(name, "missing") for name in _versions(status["lock"])} if status["lock"] else {}


def _differences(status: Status, effective: Lock | None, leader: str, exactly: bool = True) -> str:
    wanted = _versions(effective, exactly) if effective else {}
    found = [
        f"{name} is {version}, and {leader} has {wanted[name]}"
        for name, version in sorted(_present(status, exactly).items())
        if wanted.get(name, version) != version
    ]
    more = [f"{len(found) - _MOST_NAMED} more differ"] if len(found) > _MOST_NAMED else []
    return "; ".join(found[:_MOST_NAMED] + more)
