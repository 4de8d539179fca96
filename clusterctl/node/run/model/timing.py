"""The times that a coordinator and its supervisors both go by."""

JOIN_SECONDS = 30.0
# After the first failure, the other ranks get this long to print what they saw. Evidence may take twice that.
ERROR_WAIT_SECONDS = 1.0
# Supervisors report every second. One that is quiet for this long is shown as silent, and not waited for.
SILENT_SECONDS = 5.0
# Beyond the failure timeout, for a cut-off node's SIGKILL to take effect.
FENCE_SECONDS = 1.5
PROBE_SECONDS = 20.0
# A supervisor of a run with restarts waits at least this many failure timeouts for a coordinator.
REJOIN_TIMEOUTS = 5
# For the launch's checks on a node that has returned.
CHECK_SECONDS = 150.0
# A heartbeat confirms the reply to the one before it, so the confirmation is always this old at least.
_ECHO_SECONDS = 2.0


def quorum_limit(failure_timeout: float) -> float:
    """The longest that any rank outlives its coordinator's contact with half of the voters."""
    return failure_timeout + _ECHO_SECONDS


def isolation_limit(failure_timeout: float, stop_grace: float) -> float:
    """Long enough to miss a worker, and to give the others their grace."""
    return failure_timeout + stop_grace + _ECHO_SECONDS
