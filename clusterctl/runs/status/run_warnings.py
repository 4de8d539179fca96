"""What `status` warns of, beside a run's state. Nothing here does I/O."""

import math
from collections.abc import Mapping

from clusterctl import nodeset
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import CoordinatorStatus, NodeStatus
from clusterctl.node.run.record.inspection import NodeView
from clusterctl.runs.status.fencing import Fence
from clusterctl.units import counted, format_duration

_ENDING = ("succeeded", "failed", "stopped", "lost", "stopping")


def about_silent_nodes(spec: Spec, state: str, fence: Fence, may_revive: bool, lacks_quorum: bool) -> list[str]:
    where, way_out = nodeset.fold(fence.silent), "if you know that it is off, 'stop --force' settles that"
    if state == "waiting" and lacks_quorum and (fence.seconds_left == math.inf or fence.may_be_superseded):
        doubt = f"its nodes cannot tell whether {where} is off or only cut off"
        return [f"{doubt}; if you know that it is off, type: clusterctl restart {spec['id']} --force"]
    if state == "waiting" and lacks_quorum and not fence.silent:
        return [f"if the nodes that it waits for will not rejoin it, type: clusterctl restart {spec['id']}"]
    if state not in (*_ENDING, "unknown"):
        return []
    if state == "unknown" and spec["has_failover"] and fence.seconds_left == math.inf:
        return [f"{where} cannot be reached; it may be running there, or go on by itself when they are back"]
    if fence.seconds_left == math.inf:
        return [f"it may still be running on {where}, which cannot be reached; {way_out}"]
    if may_revive:
        return [f"if {spec['coordinator']} is only cut off, the run may yet go on; 'stop' or 'restart' rules that out"]
    if fence.may_be_superseded:
        return [f"it may have been restarted on {where}, which cannot be reached; {way_out}"]
    return []


def about_nodes(
    spec: Spec,
    state: str,
    node_views: Mapping[str, NodeView],
    statuses: Mapping[str, NodeStatus],
    overall: CoordinatorStatus | None,
) -> list[str]:
    warnings = []
    timeout = format_duration(spec["failure_timeout"])
    silent = overall["silent"] if overall and state != "waiting" else []
    ended = {name for name, status in statuses.items() if status["report"]["phase"] == "ended"}
    # Where there is no supervisor, `stop` itself ends what is left.
    ended |= {name for name, each in node_views.items() if each["stop_requested"] and not each["supervisor_alive"]}
    if state in _ENDING:
        silent = [name for name in silent if name not in ended]
        consequence = "had not confirmed that its ranks ended when the run did"
    else:
        consequence = f"is silent; it counts as lost after {timeout} of that"
        silent = [name for name in silent if overall and name not in overall["drained"]]
        if idle := [name for name in silent if overall and name not in overall["workers"]]:
            warnings.append(f"{nodeset.fold(idle)}: is silent, so it cannot stand in for another node")
        finished = [name for name, status in statuses.items() if status["report"]["all_succeeded"]]
        silent = [name for name in silent if name not in (*idle, *finished)]
        advice = "it is ended only after an hour or more of that, unless you stop it or the job has a 'stall_timeout'"
        warnings += [f"{overall['alarm']}, and may be hung; {advice}"] if overall and overall["alarm"] else []
    if silent:
        warnings.append(f"{nodeset.fold(silent)}: {consequence}")
    asked = [each for each in node_views.values() if each["stop_requested"]]
    if asked and state not in _ENDING and not any(each["is_restarting"] for each in asked):
        if any(each["supervisor_alive"] or each["coordinator_alive"] for each in asked):
            warnings.append("it is being stopped; 'stop --grace 0' would kill it now")
        elif state != "unknown":
            warnings.append("an earlier 'stop' did not reach the nodes that it runs on; run 'stop' again")
    by_text: dict[str, list[str]] = {}
    for name, status in statuses.items():
        report = status["report"]
        notes = []
        if report["unfit"] and state not in (*_ENDING, "waiting"):
            notes.append(f"it cannot stand in for another node: {report['unfit']}")
        if (
            status["link_problem"]
            and state != "waiting"
            and (state not in _ENDING or not (overall and overall["started"]))
        ):
            notes.append(status["link_problem"])
        if not node_views[name]["supervisor_alive"] and name not in ended and not node_views[name]["will_rejoin"]:
            notes.append("its supervisor was killed, or the node rebooted; 'stop' ends whatever it left")
        if warning := report["warning"]:
            notes.append(warning)
        if report["survivors"]:
            notes.append(f"processes survived SIGKILL: {', '.join(map(str, report['survivors']))}")
        if status["dropped_lines"]:
            notes.append(f"{counted(status['dropped_lines'], 'log line')} could not be written; is its disk full?")
        for note in notes:
            by_text.setdefault(note, []).append(name)
    return warnings + [f"{nodeset.fold(names)}: {note}" for note, names in by_text.items()]
