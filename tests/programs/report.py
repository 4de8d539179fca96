"""Prints its arguments, environment and working directory as one line of JSON."""

import json
import os
import sys

print(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()}))
