import json

import pytest

from clusterctl.documents.fields import Fields
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.node.run.coordinator import notifications
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.runs.job.notify import read_notify
from listener import listening

CAUSE = root_cause.exit_cause("node2", 1, 1, ["ValueError: <!channel> $(reboot)\0"])
RUN = {"id": "job-abc", "job": "job", "state": "failed", "attempt": 1, "nodes": ["node2"], "cause": CAUSE}


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(notifications, "_PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "*")


def notify_of(text):
    return read_notify(Fields(parse_yaml(f"notify: {text}", "job", as_written=True), "", ["notify"], Place("job")))


def problems_of(text, event="failure", **secrets):
    notes = []
    notifications.send(
        notify_of(text), secrets, event, RUN, lambda _, **details: notes.append(details["problem"])
    ).join()
    return notes


@pytest.mark.parametrize(
    ("statuses", "tries", "problem"),
    [
        ((503, 429), 3, None),
        ((500, 500, 500), 3, "the server answered 500"),
        ((404,), 1, "the server answered 404"),
        ((302,), 1, "the server answered 302"),
    ],
)
def test_a_webhook_is_tried_again_only_while_that_may_help(statuses, tries, problem):
    with listening(*statuses) as (url, bodies):
        assert problems_of("{webhook_env: HOOK}", HOOK=url) == [problem]
    assert len(bodies) == tries and bodies[0]["cause"] == CAUSE
    assert bodies[0]["text"].startswith(
        "job-abc failed in attempt 1.\nnode2: rank 1 exited with status 1: ValueError: &lt;!"
    )


def test_discord_gets_content_that_fits_and_mentions_nobody(monkeypatch):
    monkeypatch.setitem(RUN, "cause", CAUSE | {"message": "<@1> in __init__ " + "x" * 3000})
    with listening() as (url, bodies):
        for path in ("/api/webhooks/12/t0-k_n?thread_id=3", "/api/webhooks/12/t0-k_n/slack"):
            assert problems_of("{webhook_env: HOOK}", HOOK=url.partition("/hooks")[0] + path) == [None]
    native, as_slack = bodies
    assert native["content"].startswith("job-abc failed in attempt 1.\n" + r"node2: \<@1\> in \_\_init\_\_ x")
    assert (len(native["content"]), native["allowed_mentions"]) == (2000, {"parse": []})
    assert "content" not in as_slack


def test_no_problem_quotes_the_url():
    with listening() as (url, _):
        pass
    for bad in (url, f"{url} x", "s3cr3t", "http://[s3cr3t"):
        (problem,) = problems_of("{webhook_env: HOOK}", HOOK=bad)
        assert problem and "s3cr3t" not in problem


def test_a_command_gets_the_event_as_data(tmp_path):
    script = 'cat > "$0/stdin"; printf %s "$CLUSTERCTL_NOTICE_RANK $CLUSTERCTL_NOTICE_TEXT" > "$0/variables"'
    job = json.dumps({"command": ["sh", "-c", script, str(tmp_path)], "events": "failure"})
    assert problems_of(job, "finish") == [] and problems_of(job) == [None]
    assert json.loads((tmp_path / "stdin").read_text())["event"] == "failure"
    headline, cause, _fix = (tmp_path / "variables").read_text().split("\n")
    assert (headline, cause) == ("1 job-abc failed in attempt 1.", f"node2: {CAUSE['message'][:-1]}")


def test_a_command_that_fails_or_hangs_is_noted(monkeypatch):
    failing = """{command: [sh, -c, 'echo "no $HOOK"; exit 3']}"""
    assert problems_of(failing, HOOK="s3cr3t-t0ken") == ["it exited with status 3: no ***"]
    assert "cannot start" in problems_of("{command: [/absent]}")[0]
    monkeypatch.setattr(notifications, "SECONDS", 1.2)
    assert problems_of("{command: [sleep, 600]}") == ["it took more than 0.2 s"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("https://127.0.0.1/s3cr3t", "must be a mapping"),
        ("{webhook: 127.0.0.1/s3cr3t}", "not an http or https URL"),
        ("{webhook_env: 'https://127.0.0.1/s3cr3t'}", "not the name of an environment variable"),
        ("{webhook_env: HOOK}", "HOOK in your environment is not"),
        ("{events: [finish]}", "tells nobody"),
        ("{command: [page], events: [failed]}", "Did you mean 'failure'"),
        ("{command: mail -s x}", "several words in one string"),
    ],
)
def test_a_bad_notify_is_refused_without_showing_the_url(monkeypatch, text, error):
    monkeypatch.setenv("HOOK", "s3cr3t")
    with pytest.raises(BadInput, match=error) as refusal:
        notify_of(text)
    assert str(refusal.value).startswith("job:1: ") and "s3cr3t" not in str(refusal.value)
