from clusterctl.node.modules.packages.apt import pip as pip
