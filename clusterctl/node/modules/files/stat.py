from clusterctl.node.modules.files.file import stat as stat
