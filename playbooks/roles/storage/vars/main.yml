mount_plan: "{{ storage_look.stdout | from_json }}"

known_s3_keys: >-
  {{ {'environment': {'access_key': lookup('env', 'AWS_ACCESS_KEY_ID'),
                      'secret_key': lookup('env', 'AWS_SECRET_ACCESS_KEY')}} | combine(clusterctl_s3_keys) }}
# No other keys are sent to the node.
s3_key_names: >-
  {{ clusterctl_mounts | select('mapping') | selectattr('type', 'defined')
     | selectattr('type', 'in', ['s3fs', 'mount-s3']) | map(attribute='credentials', default='environment') | list }}

chosen_lustre_packages: >-
  {{ clusterctl_lustre_packages.split() if clusterctl_lustre_packages is string else clusterctl_lustre_packages }}
storage_clients:
  Debian:
    nfs: [nfs-common]
    lustre: "{{ chosen_lustre_packages or ['lustre-client-modules-' ~ ansible_facts.kernel, 'lustre-client-utils'] }}"
    s3fs: [s3fs]
  RedHat:
    nfs: [nfs-utils]
    lustre: "{{ chosen_lustre_packages or ['kmod-lustre-client', 'lustre-client'] }}"
    s3fs: [s3fs-fuse]
mount_s3_package: >-
  {{ clusterctl_mount_s3_url.rstrip('/') }}/{{ ansible_facts.architecture | replace('aarch64', 'arm64') }}/mount-s3

# In a scope of its own, since a FUSE daemon must outlive this login. Starting the mount's unit instead would take a
# daemon-reload. s3fs reports success before it has asked the server, so the folder is read too.
mount_script: |
  hidden=$(find "$POINT/" ! -type d -print -quit)
  [ -z "$hidden" ] || { echo "it would hide $hidden" >&2; exit 1; }
  output=$(mktemp) began=$(date +%s)
  trap 'rm -f "$output"' EXIT
  [ -d /run/systemd/system ] && apart='systemd-run --quiet --collect --scope' || apart=
  if $apart setsid -w timeout "$LIMIT" mount --target "$POINT" >"$output" 2>&1 </dev/null &&
     timeout "$LIMIT" find "$POINT/" -mindepth 1 -quit 2>>"$output" && mountpoint -q "$POINT"; then
    exit 0
  fi
  [ $(($(date +%s) - began)) -lt "$LIMIT" ] || echo "no answer within $LIMIT s" >&2
  grep -v -e '(hint)' -e 'daemon-reload' "$output" >&2
  journalctl -qo cat -t s3fs -t mount-s3 --since "@$began" 2>/dev/null |
    grep -v -e 'init v' -e 'Loaded mime' | tail -n 3 >&2
  umount --lazy "$POINT" 2>/dev/null
  exit 1
