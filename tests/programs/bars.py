"""A line that every rank prints, a line of its own, and on rank 0 a progress bar that waits for `finish`."""

import os
import time

print("the same everywhere")
print("[bold]only[/bold] on", os.environ["RANK"], "\x1b]0;a new title\x07\x1b[2J")
if os.environ["RANK"] == "0":
    for percent in range(0, 51, 10):
        print(f"\rbar {percent}%", end="")
        time.sleep(0.2)
    while not os.path.exists("finish"):
        time.sleep(0.05)
    print("\rbar 100%")
