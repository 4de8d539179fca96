from pathlib import Path

from clusterctl.cli.commands.play import open_vault
from clusterctl.transfer.snapshot import take_snapshot


def test_a_file_that_was_once_given_as_a_vault_password_is_not_synced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (code := tmp_path / "code").mkdir()
    monkeypatch.chdir(code)
    for name in ("pw", "other", "labels"):
        Path(name).write_text("word")
    for name in ("pw", "other"):
        open_vault([Path(name)], ask=False)
    snapshot = take_snapshot(code)
    assert [entry["path"] for entry in snapshot.entries] == ["labels"]
    assert "pw (a Vault password)" in snapshot.warnings[0]
