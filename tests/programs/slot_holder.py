"""Says which slots it has and when, and holds them for some seconds or until a file appears."""

import json
import os
import sys
import time

wanted = ("CLUSTERCTL_NODE", "CLUSTERCTL_SLOTS", "CUDA_VISIBLE_DEVICES")
began = time.time()
print(json.dumps({name: os.environ.get(name) for name in wanted} | {"began": began, "words": sys.argv[2:]}))
while not os.path.exists(sys.argv[1]) if "/" in sys.argv[1] else time.time() - began < float(sys.argv[1]):
    time.sleep(0.05)
print(json.dumps({"ended": time.time()}))
