# false: never use root, even where the login or sudo would allow it.
clusterctl_use_root: true
