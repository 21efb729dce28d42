"""The HTTP scorer on a live job."""

import msgspec
import pyarrow as pa
import pytest

import ocostream
from ocostream.stream import Model
from ocostream_connectors import kafka
from tests.api.client import serving
from tests.cli.commands import succeeds
from tests.kafka.rig import KEYED, by_id, clicks, messages, wait_for

JOB = msgspec.structs.replace(KEYED, model=Model(trees=True))


def test_http_the_worker_and_a_loaded_model_agree_through_every_change(rig_for, broker, tmp_path):
    rig, table = rig_for(JOB, partitions=2), clicks(3000, users=3)
    days = iter(messages(JOB, table, rows=1000))
    unlabelled = clicks(30, users=4, seed=1).drop_columns("y").to_pylist()  # u3 has no model
    asked = [event | {"id": 10_000 + event["id"]} for event in unlabelled]

    def answers():
        assert follower.catch_up(120)
        return api.predict(asked)

    def learn_a_day():
        rig.produce([next(days)])
        rig.serve()

    def worker_says():
        rig.produce(messages(JOB, pa.Table.from_pylist(asked)))
        rig.serve()
        return by_id(rig.predictions())[-len(asked) :]

    rig.produce()
    with kafka.Follower(rig.job, rig.settings) as follower, serving(follower) as api:
        assert (api.get("/readyz")[0], api.post(asked[0])[0]) == (503, 503)
        with pytest.raises(ocostream.InputError, match="no model yet"):
            follower.predict(asked[0])
        learn_a_day()
        learn_a_day()
        first = answers()
        assert follower.predict(asked[0]) == first[0]
        assert first == worker_says() == answers()
        succeeds("export", rig.config(), backup := tmp_path / "backup.ckpt")
        models = {key: ocostream.load(backup, key) for key in ("u0", "u1", "u2", "u3")}
        assert models["u0"].importances, "the trees have split on nothing"
        loaded = [models[event["user"]].predict_proba_one(event)[True] for event in asked]
        assert loaded == [answer["probability"] for answer in first]

        broker.stop()
        try:
            wait_for(lambda: api.metric("state_age_seconds") > 2)
            assert (api.get("/readyz")[0], api.predict(asked)) == (200, first)
        finally:
            broker.start()
        wait_for(rig.committed)
        learn_a_day()
        assert answers() != first

        kafka.restore(rig.job, rig.settings, backup)
        rig.settle()
        assert answers() == first
        kafka.forget(rig.job, rig.settings, "u1")
        rig.settle()
        blank = {"prediction": False, "probability": 0.5, "examples": 0}
        for before, after in zip(first, answers(), strict=True):
            assert after == (before | blank if before["key"] == "u1" else before)
