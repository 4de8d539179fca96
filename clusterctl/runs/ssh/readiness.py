from clusterctl.runs.launch.readiness import *  # noqa: F403
