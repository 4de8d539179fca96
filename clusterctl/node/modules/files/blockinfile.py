from clusterctl.node.modules.files.lineinfile import blockinfile as blockinfile
