"""Says what it has of its login, and then waits for the file `finish`."""

import json
import os
import resource
import time

variables = {name: os.environ.get(name) for name in ("PATH", "FROM_BASHRC")}
found = {"variables": variables, "stack": resource.getrlimit(resource.RLIMIT_STACK)[0], "umask": os.umask(0)}
print(json.dumps({"attempt": os.environ["CLUSTERCTL_ATTEMPT"], "has_token": "TOKEN" in os.environ, "login": found}))
while not os.path.exists("finish"):
    time.sleep(0.05)
