"""State that was learnt by other rules is never followed in silence, nor a newer one's replaced."""

import logging
from contextlib import ExitStack

import pytest

from ocostream import checkpoint
from ocostream.errors import CheckpointError
from ocostream_connectors import kafka
from ocostream_connectors.kafka.state.layout import MANIFEST_KEY
from ocostream_connectors.kafka.state.reading import read_live
from ocostream_connectors.kafka.state.writer import StateWriter
from ocostream_connectors.kafka.topology import Topology
from tests.api.client import serving
from tests.cli.commands import refusal, succeeds
from tests.kafka.rig import KEYED_LATE, backtest, clicks, messages, wait_for, weights
from tests.kafka.test_follower import followed

BATCHES = messages(KEYED_LATE, clicks(900), rows=300)
OLDER, NEWER = checkpoint.LEARNING_RULES - 1, checkpoint.LEARNING_RULES + 1


@pytest.fixture
def rig(rig_for, monkeypatch):
    """A job whose workers leave their journals, as those of a large model do."""
    monkeypatch.setattr(StateWriter, "request_quick_snapshot", lambda _: False)
    rig = rig_for(KEYED_LATE)
    rig.produce()
    return rig


@pytest.fixture
def rules(monkeypatch):
    """Make the manifests written from now on name a version of the rules, or with None, none."""
    encode = checkpoint.encode

    def use(version):
        def stamped(state):
            if "digest" in state and "positions" in state:
                state = {name: state[name] for name in state if name not in ("rules", "shards")}
                state |= {} if version is None else {"rules": version}
            return encode(state)

        is_ours = version == checkpoint.LEARNING_RULES
        monkeypatch.setattr(checkpoint, "encode", encode if is_ours else stamped)

    return use


def records(rig):
    rig.settle()
    return read_live(rig.cluster, Topology.discover(rig.cluster, rig.job, rig.settings), 0).records


def stored(rig):
    """Return the version of the stored rules, and whether the journal has a tail."""
    manifest = records(rig).manifest()
    return manifest.rules, bool(range(*manifest.journal))


def leave_an_older_journal(rig, rules):
    rules(None)
    rig.serve()
    rig.produce(BATCHES[:2])
    with pytest.MonkeyPatch.context() as patch:  # that release takes the journal for its own
        patch.setattr(checkpoint, "upgraded_manifest", lambda m: m | {"rules": OLDER + 1})
        rig.serve()
    rules(checkpoint.LEARNING_RULES)
    assert stored(rig) == (2, True)


def causes(caplog):
    return [r.cause for r in caplog.records if r.msg == "not_following"]


def test_a_worker_replays_an_older_journal_once_and_stores_a_snapshot(rig, rules):
    leave_an_older_journal(rig, rules)
    rig.serve()
    assert stored(rig) == (checkpoint.LEARNING_RULES, False)
    rig.produce(BATCHES[2:])
    rig.serve()
    rig.assert_equals_backtest(BATCHES)


@pytest.mark.parametrize("command", ["restore", "forget", "reset"])
def test_commands_read_an_older_journal_and_leave_a_snapshot(rig, rules, command):
    leave_an_older_journal(rig, rules)
    expected = weights(backtest(rig.job, BATCHES[:2])[0])
    succeeds("export", rig.config(), backup := rig.folder / "backup.ckpt")
    assert sorted(succeeds("inspect", rig.config(), "--json").json()["keys"]) == sorted(expected)
    assert stored(rig) == (2, True)
    options = {"restore": [backup], "forget": ["--key", "u1"], "reset": ["--keep-model"]}
    succeeds(command, rig.config(), *options[command], "--yes")
    if command == "forget":
        del expected["u1"]
    assert stored(rig) == (checkpoint.LEARNING_RULES, False)
    assert weights(*rig.tasks()) == expected


def test_a_scorer_takes_an_older_snapshot_but_is_not_ready_while_it_has_a_tail(rig, rules, caplog):
    rig.produce(BATCHES[:1])
    rig.serve()
    rules(OLDER)
    kafka.reset(rig.job, rig.settings, keep_model=True)
    assert stored(rig) == (OLDER, False)
    with kafka.Follower(rig.job, rig.settings) as follower, serving(follower) as api:
        assert followed(follower) == weights(backtest(rig.job, BATCHES[:1])[0])
        with rig.serving():
            rig.produce(BATCHES[1:2])
            wait_for(lambda: api.get("/readyz")[0] == 503)
        assert (api.metric("ready"), api.post({"user": "u1"})[0]) == (0, 503)
        assert "older release's rules" in causes(caplog)[0]
        with pytest.raises(CheckpointError, match="upgrade the worker"):
            follower.catch_up(60)
        rules(checkpoint.LEARNING_RULES)
        rig.serve()
        wait_for(lambda: api.metric("ready"))
        assert followed(follower) == weights(backtest(rig.job, BATCHES[:2])[0])


def test_a_standby_is_not_ready_behind_an_older_worker_and_still_takes_over(rig, rules, caplog):
    caplog.set_level(logging.INFO)
    rules(OLDER)
    readiness = []
    with ExitStack() as older:
        older.enter_context(rig.serving())
        wait_for(lambda: any(record.msg == "shard_assigned" for record in caplog.records))
        with rig.serving(on_ready=readiness.append):
            wait_for(lambda: readiness == [True])
            rig.produce(BATCHES[:2])
            wait_for(lambda: readiness == [True, False])
            assert "older release's rules" in causes(caplog)[0]
            older.close()
            rules(checkpoint.LEARNING_RULES)
            wait_for(lambda: readiness[-1])
            rig.produce(BATCHES[2:])
            wait_for(lambda: rig.committed() == sum(len(batch.rows) for batch in BATCHES))
    rig.assert_equals_backtest(BATCHES)


def newer_rules(records):
    return {MANIFEST_KEY: checkpoint.encode({"rules": NEWER, "positions": "of another shape"})}


def newer_format(records):
    data = bytearray(records.index.seal(records.manifest())[MANIFEST_KEY])
    data[8] += 1
    return {MANIFEST_KEY: bytes(data)}


def newer_part(name):
    def changes(records):
        manifest, part = records.manifest(), records.part(name)
        part["@"] = part["@"].split("/")[0] + "/99"
        return records.index.update({name: part}) | records.index.seal(manifest)

    return changes


@pytest.mark.parametrize(
    "newer", [newer_rules, newer_format, newer_part("job"), newer_part("prototype")]
)
def test_a_newer_release_s_state_asks_for_an_upgrade_and_is_never_replaced(rig, newer, caplog):
    rig.produce(BATCHES[:1])
    rig.serve()
    succeeds("export", rig.config(), backup := rig.folder / "backup.ckpt")
    with kafka.Follower(rig.job, rig.settings) as follower:
        assert followed(follower)
        changes = newer(records(rig))
        rig.send(list(changes.values()), rig.topics.state, keys=list(changes))
        wait_for(lambda: follower.scorer is None)
        assert "upgrade ocostream" in causes(caplog)[0]
    before = rig.footprint()
    for command, *options in (
        ["serve", "--until-idle"],
        ["check"],
        ["inspect"],
        ["export", rig.folder / "new.ckpt"],
        ["restore", backup, "--yes"],
        ["forget", "--pending", "--yes"],
        ["reset", "--keep-model"],
        ["reset", "--yes"],
    ):
        message = refusal(command, rig.config(), *options)
        assert "upgrade ocostream" in message and "ocostream reset" not in message
    assert rig.footprint() == before
