# On Slurm's controller: keeps the list of the nodes that were given munge's key, and makes a new key if one has left.
# Whoever has that key can run a job as any user. $MEMBERS has a line for each node of the inventory.
set -eu
umask 077
list=/var/lib/clusterctl/munge-holders
members="format 1
$MEMBERS"
is_exposed() { [ ! -e $list ] || grep -qvxF -e "$members" $list; }

if is_exposed && [ "$IS_LIMITED" = True ]; then
    echo postponed  # The nodes outside the limit would be cut off.
    [ "$ONLY_CHECK" = True ] || [ ! -e $list ] || printf '%s\n' "$members" | sort -u -o $list - $list
    exit
fi
if is_exposed; then
    echo changed
    [ "$ONLY_CHECK" != True ] || exit 0
    head -c 128 /dev/urandom >/etc/munge/munge.key.new
    chown munge: /etc/munge/munge.key.new
    mv /etc/munge/munge.key.new /etc/munge/munge.key
fi
if [ "$ONLY_CHECK" != True ] && [ "$(cat $list 2>/dev/null)" != "$members" ]; then
    mkdir -p -m 755 "${list%/*}"
    printf '%s\n' "$members" >$list.new
    mv $list.new $list
fi
