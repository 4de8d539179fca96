from clusterctl.runs.status.failure_report import *  # noqa: F403
