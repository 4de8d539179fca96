#!/bin/sh
# Puts new settings of sshd in place on trial. Unless they are kept in time, the node goes back to the old ones by
# itself: also when the controller has gone, and with systemd also after a reboot.
#
#   look            how sshd runs, and what bootstrap has set
#   stage           copy the settings to new/, for the playbook to edit
#   begin SECONDS   check new/, start the guard, and put new/ in place
#   keep | undo     end the trial
#   guard           wait, then undo
#
# A trial is on for as long as the folder old/ exists.
set -eu
PATH=$PATH:/usr/sbin:/sbin
folder=/var/lib/clusterctl/sshd
config=/etc/ssh/sshd_config
guard=clusterctl-sshd-guard.service
units=/etc/systemd/system

has_systemd() { [ -d /run/systemd/system ]; }

first_active() {
    has_systemd || return 0
    for unit; do systemctl is-active --quiet "$unit" && { echo "$unit"; break; }; done
    return 0
}

look() {
    sed -n '/^# BEGIN clusterctl$/,/^# END clusterctl$/s/^[^#]/ours &/p' $config
    sed '/^# BEGIN clusterctl$/,/^# END clusterctl$/d' $config $config.d/*.conf 2>/dev/null |
        awk 'tolower($1) == "port" { print "theirs", $2 }'
    socket=$(first_active ssh.socket sshd.socket)
    if [ -n "$socket" ]; then
        echo "socket $socket"
        systemctl show --property=Listen "$socket" | sed -n 's/^Listen=\(.*:[0-9]*\) (Stream)$/listen \1/p'
    else
        settings=$(sshd -T)
        echo "$settings" | grep '^port '
    fi
    [ ! -d $folder/old ] || echo pending
}

# usage: put FROM TO. A power cut must not leave half of a file.
put() {
    mkdir -p "${2%/*}"
    cp -p "$1" "$2.clusterctl" && sync "$2.clusterctl" && mv "$2.clusterctl" "$2"
}

# usage: apply new|old
apply() {
    read -r socket < old/socket
    read -r service < old/service
    put "$1/sshd_config" "$(readlink -f $config)"
    if [ -n "$socket" ]; then
        ports=$units/$socket.d/zz-clusterctl.conf
        # Only for a real change, since a daemon-reload can take the GPUs from running containers.
        if [ -e new/zz-clusterctl.conf ] || [ -e old/moved ]; then
            : > old/moved
            if [ -e "$1/zz-clusterctl.conf" ]; then put "$1/zz-clusterctl.conf" "$ports"; else rm -f "$ports"; fi
            systemctl daemon-reload
        fi
        # The socket goes first, or a caller could start the service again, and then the socket would refuse to start.
        systemctl stop "$socket"
        # The next connection starts the service. Sessions are not its processes, and go on.
        systemctl stop "${socket%.socket}.service" 2>/dev/null || true
        systemctl reset-failed "$socket" "${socket%.socket}.service" 2>/dev/null || true
        systemctl start "$socket"
    elif [ -n "$service" ]; then
        # Unlike a reload, this returns only once sshd listens again, and also starts one that has died.
        systemctl reset-failed "$service"
        systemctl restart "$service"
    elif pid=$(listener); then
        kill -HUP "$pid" && sleep 1
    else
        "$(command -v sshd)" 9>&-
    fi
}

listener() {
    pid=$(cat /run/sshd.pid 2>/dev/null) && [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = sshd ] && echo "$pid"
}

start_guard() {
    if has_systemd; then
        cat > $units/$guard <<UNIT
[Unit]
Description=Undo a change of sshd's settings that clusterctl has not confirmed
After=ssh.service sshd.service
[Service]
ExecStart=/bin/sh $folder/trial.sh guard
UNIT
        mkdir -p $units/multi-user.target.wants
        ln -sf ../$guard $units/multi-user.target.wants/$guard
        systemctl restart $guard
    else
        setsid sh $folder/trial.sh guard < /dev/null > /dev/null 2>&1 9>&- &
    fi
}

begin() {
    mkdir -p /run/sshd
    sshd -t -f new/sshd_config || { echo "sshd rejects these settings, so nothing was changed." >&2; exit 1; }
    # After a trial that was cut short, old/ still holds the last settings that are known to work.
    if [ ! -d old ]; then
        socket=$(first_active ssh.socket sshd.socket)
        service=$(first_active ssh.service sshd.service)
        [ -n "$socket$service" ] || listener > /dev/null ||
            { echo "Neither systemd nor /run/sshd.pid knows of sshd, so nothing was changed." >&2; exit 1; }
        rm -rf saving && mkdir saving
        echo "$socket" > saving/socket
        echo "$service" > saving/service
        cp -p $config saving/
        [ ! -e "$units/$socket.d/zz-clusterctl.conf" ] || cp -p "$units/$socket.d/zz-clusterctl.conf" saving/
        sync saving/* && mv saving old
    fi
    # This trial leaves the socket's ports as they are.
    read -r socket < old/socket
    if [ -e old/moved ] && [ ! -e new/zz-clusterctl.conf ] && [ -e "$units/$socket.d/zz-clusterctl.conf" ]; then
        cp -p "$units/$socket.d/zz-clusterctl.conf" new/
    fi
    echo $(($(date +%s) + $1)) > old/deadline
    start_guard
    sync -f $folder $config
    # In a shell of its own, since `set -e` does not hold on the left of ||.
    sh $folder/trial.sh apply || { undo; echo "sshd did not start, so its settings are as they were." >&2; exit 1; }
}

finish() {
    rm -rf ended && mv old ended
    rm -rf ended new $units/$guard $units/multi-user.target.wants/$guard
}

undo() {
    [ -d old ] || return 0
    apply old
    finish
}

case $1 in
    look) look; exit ;;
    apply) cd $folder; apply new; exit ;;
    guard)
        while deadline=$(cat $folder/old/deadline 2>/dev/null) && [ "$(date +%s)" -lt "$deadline" ]; do sleep 1; done
        ;;
esac

cd $folder
exec 9> lock
flock 9
case $1 in
    stage) rm -rf new && mkdir new && cp -p $config new/ ;;
    begin) begin "$2" ;;
    keep)
        [ -d old ] || { echo "The change was undone, since it took too long. Raise clusterctl_sshd_undo_after." >&2; exit 1; }
        finish
        ;;
    undo) undo ;;
    guard)
        # Another trial may have begun while this waited for the lock.
        [ ! -d old ] || [ "$(date +%s)" -lt "$(cat old/deadline)" ] || undo
        ;;
esac
