"""pip, but choosing as it would on a node.

Its own --platform leaves markers such as `python_version < "3.11"` alone. It also insists on --only-binary, with which
pip falls back to whatever old release needs nothing that is published only as source.
"""

import json
import runpy
import sys

from pip._internal.cli import cmdoptions
from pip._vendor.packaging import markers

if __name__ == "__main__":
    as_on_node = {**markers.default_environment(), **json.loads(sys.argv.pop(1))}
    markers.default_environment = as_on_node.copy
    cmdoptions.check_dist_restriction = lambda options, check_target=False: None
    runpy.run_module("pip", run_name="__main__")
