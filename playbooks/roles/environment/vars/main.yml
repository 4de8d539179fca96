environments_dir: "{{ login_home }}/clusterctl/envs"
environment_dir: "{{ environments_dir }}/default"
pushed_wheels: "{{ environments_dir }}/.wheels"
wheel_cache: "{{ lookup('env', 'XDG_CACHE_HOME') or lookup('env', 'HOME') ~ '/.cache' }}/clusterctl/wheels"
# The last release that runs on Python 3.8. It starts environments on nodes that lack ensurepip.
first_pip: 25.0.1
# -e gives a string, so both are also accepted as words.
packages: "{{ clusterctl_packages.split() if clusterctl_packages is string else clusterctl_packages }}"
pip_args: "{{ clusterctl_pip_args.split() if clusterctl_pip_args is string else clusterctl_pip_args }}"
