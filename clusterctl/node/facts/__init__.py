"""What `setup` finds out, under Ansible's names less `ansible_`.

Nearly every play starts here, so these files read /proc, /sys and netlink, and import little. They start no program
but the user's own in facts.d, and send no packet.
"""
