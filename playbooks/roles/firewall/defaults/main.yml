# true: have an active firewalld or ufw admit everything that comes from the other nodes' addresses.
clusterctl_open_firewall: false
