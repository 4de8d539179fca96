# In the container: writes /etc/clusterctl, and tries a login. The arguments are True for --check, the port and the
# node's name. Each line of stdin is a file's name, a space, and a line for that file.
set -eu
check=$1 port=$2 node=$3 outcome=same
variables=$(env | grep -E '^[A-Za-z_][A-Za-z0-9_]*=[^"\\]*$' | grep -vE '^(HOME|HOSTNAME|PWD|OLDPWD|SHLVL|TERM|_)=' | sort)
given=$(cat)
cd /etc/clusterctl
umask 077

put() {
  [ "$(cat "$1" 2>/dev/null)" != "$2" ] || return 0
  outcome=changed
  [ "$check" = True ] || { printf '%s\n' "$2" >"$1.new" && mv "$1.new" "$1"; }
}
for file in authorized_keys known_hosts ssh_config hostfile; do
  put $file "$(printf '%s\n' "$given" | sed -n "s/^$file //p")"
done
# A login would otherwise lose the image's PATH and LD_LIBRARY_PATH. Keys that the image brought do not count.
put sshd_config "Port $port
HostKey /etc/clusterctl/key
PidFile /run/clusterctl-sshd.pid
AuthorizedKeysFile /etc/clusterctl/authorized_keys
AuthenticationMethods publickey
PasswordAuthentication no
ChallengeResponseAuthentication no
PermitRootLogin prohibit-password
AllowUsers root
UsePAM no
MaxStartups 100
Subsystem sftp internal-sftp
SetEnv $(printf '%s\n' "$variables" | sed 's/.*/"&"/' | tr '\n' ' ')"

include='Include /etc/clusterctl/ssh_config'
if ! grep -qxF "$include" /etc/ssh/ssh_config; then
  outcome=changed
  [ "$check" = True ] || (umask 022 && cd /etc/ssh && put ssh_config "$(echo "$include" && cat ssh_config)")
fi
[ "$check" = False ] || { echo $outcome; exit; }
chmod 644 ssh_config known_hosts hostfile
# sshd refuses even a key for an account that is locked with '!'. No password matches '*'.
! grep -q '^root:!' /etc/shadow || sed -i 's/^root:![^:]*:/root:*:/' /etc/shadow

if [ sshd_config -nt /run/clusterctl-sshd.pid ] && pid=$(cat /run/clusterctl-sshd.pid 2>/dev/null); then
  [ "$(cat "/proc/$pid/comm" 2>/dev/null)" != sshd ] || kill -HUP "$pid"
fi
tries=0
until output=$(ssh -F ssh_config -o BatchMode=yes -o ConnectTimeout=5 -o HostName=localhost -- "$node" true 2>&1); do
  if [ $((tries += 1)) -ge 12 ]; then
    echo "The container's sshd does not let a login in on port $port: $(printf '%s\n' "$output" | tail -n 1)" >&2
    tail -n 3 /var/log/clusterctl-sshd.log >&2
    exit 1
  fi
  sleep 0.5
done
echo $outcome
