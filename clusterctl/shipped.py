"""Where the playbooks, jobs and Dockerfiles that come with clusterctl are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout keeps them at the top, where people look.
_ROOT = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parent

PLAYBOOKS = _ROOT / "playbooks"
JOBS = _ROOT / "jobs"
CONTAINERS = _ROOT / "containers"
