# In the container: installs what the image lacks, and prints the container's key. The argument is True for --check.
set -eu
if ! [ -x /usr/sbin/sshd ] || ! command -v ssh >/dev/null || ! command -v python3 >/dev/null; then
  echo changed
  [ "$1" = False ] || exit 0
  if command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    dpkg --configure -a
    apt-get update
    apt-get install --yes --no-remove --no-install-recommends openssh-server python3
  else
    "$(command -v dnf || echo yum)" install -y openssh-server openssh-clients python3
  fi >&2
fi
# Never the image's own host keys, which everyone who has the image knows.
if ! [ -s /etc/clusterctl/key.pub ]; then
  echo changed
  [ "$1" = False ] || exit 0
  rm -f /etc/clusterctl/key
  ssh-keygen -q -t ed25519 -N '' -C '' -f /etc/clusterctl/key
fi
echo "key $(cut -d' ' -f1,2 /etc/clusterctl/key.pub)"
