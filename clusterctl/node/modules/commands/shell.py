from clusterctl.node.modules.commands.command import shell as shell
