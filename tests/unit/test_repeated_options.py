import pytest


@pytest.mark.parametrize(
    ("words", "option"),
    [
        ("inventory -i a, -i b,", "--inventory"),
        ("-i a, inventory --inventory=b,", "--inventory"),
        ("-i a, -ib, status", "--inventory"),
        ("inventory -i a,b -l a --limit b", "--limit"),
        ("exec -i 127.0.0.1:1, --timeout 1s --timeout 2s true", "--timeout"),
        ("lab status --dir a --dir b", "--dir"),
    ],
)
def test_no_value_is_dropped(user, words, option):
    assert f"{option} is given more than once" in user(*words.split(), status=2).stderr


def test_nor_is_an_inventory_that_is_also_named_as_an_argument(user):
    assert "Two inventories" in user("-i", "127.0.0.1:1,", "bootstrap", "127.0.0.1:9,", status=2).stderr


def test_what_loses_nothing_is_no_repeat(user):
    assert "198.51.100.1" in user("-i", "198.51.100.1,", "inventory", "-i", "198.51.100.1,", "--json", "--json").stdout
    user.write("inventory.yaml", {"nodes": [{"name": "here", "local": True}]})
    assert "-i a -i b" in user("exec", "--", "echo", "-i", "a", "-i", "b").stdout
    assert "-i: is empty" in user("exec", "-i", "", "true", status=2).stderr
