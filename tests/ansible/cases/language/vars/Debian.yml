by_family: Debian
