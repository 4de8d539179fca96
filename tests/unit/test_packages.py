from clusterctl.node.modules.packages.apt import rejoin_requirements


def test_requirements_keep_their_own_commas():
    assert rejoin_requirements(["torch>=2", " <3", "a[b", "c]", "~/src"]) == ["torch>=2,<3", "a[b,c]", "~/src"]
