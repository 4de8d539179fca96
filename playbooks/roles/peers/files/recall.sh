# If this node has a key for $CLUSTER, prints "key PATH", its public half and the list of the nodes that it was made for.
# Then prints what bootstrap last wrote here about each node.
key=$HOME/.ssh/clusterctl_$CLUSTER
if [ -s "$key" ] || [ -s "$key.pub" ]; then
    printf 'key %s\n' "$key"
    printf 'public %s\n' "$(head -n 1 "$key.pub" 2>/dev/null || ssh-keygen -y -P '' -f "$key" 2>/dev/null)"
    [ -s "$key" ] && [ -s "$key.pub" ] && awk '{ print "list/" $0 }' "$key.nodes" 2>/dev/null
fi

our_block() {
    [ -r "$1" ] && awk '
        $0 == "# END clusterctl " ENVIRON["CLUSTER"] { inside = 0 }
        inside
        $0 == "# BEGIN clusterctl " ENVIRON["CLUSTER"] { inside = 1 }' "$1"
}

our_block "$HOME/.ssh/config" | awk '
    $1 == "Host" { name = $2 }
    $1 == "HostName" { print "address/" name, $2 }
    $1 == "Port" { print "port/" name, $2 }'
our_block "$HOME/.ssh/known_hosts" | sed 's,^,keys/,'
our_block /etc/hosts | sed 's,^,names/,'
sed -n 's,^\([^ ]*\) slots=,slots/\1 ,p' "$HOME/clusterctl/hostfiles/deepspeed" 2>/dev/null
true
