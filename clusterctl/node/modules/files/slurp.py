from clusterctl.node.modules.files.file import slurp as slurp
