"""`init`, `check` and `forget` for a job with entities on Kafka."""

import json
import tomllib

import pyarrow as pa
from msgspec.structs import replace

from tests.cli.commands import refusal, succeeds
from tests.history.streams import job_of, payments
from tests.kafka.rig import messages


def test_entities_are_proposed_and_checked_on_a_topic(rig_for):
    rig = rig_for(job_of(late=False))
    rig.produce()
    rows = payments(200).drop_columns(["time", "known", "shop"]).to_pylist()
    rig.send([json.dumps(row).encode() for row in rows])
    asked = "init", "--brokers", rig.address, "--topic", rig.topics.events, "--target", "y"
    (draft := rig.folder / "draft.toml").write_text(succeeds(*asked).out)
    assert tomllib.loads(draft.read_text())["columns"]["entities"] == ["card"]
    assert "an entity" in succeeds("check", draft).out  # timed by Kafka's timestamps
    assert "`entities` need a time" in refusal("check", rig.config())
    misspelt = replace(rig.job, columns=replace(rig.job.columns, entities=["crad"]))
    assert "did you mean 'card'" in refusal("check", rig.variant(misspelt).config())


def test_an_entity_leaves_the_state_topic_and_its_journal(rig_for):
    rig, table = rig_for(job_of()), payments(300, delay=6000, churn=20)
    cards = [f"card-{card}-x" for card in table["card"].to_pylist()]
    [batch, *_] = messages(rig.job, table.set_column(2, "card", pa.array(cards)))
    for start in (0, 400):
        rig.produce([batch.cut(start, start + 400)])
        rig.serve()

    def stored():
        latest = {m.key(): m.value() or b"" for m in rig.read(rig.topics.state)}
        journal = [value for key, value in latest.items() if key.startswith(b"journal") and value]
        return b"".join(latest.values()), journal, rig.tasks()[0].status()

    card, other = cards[-1], next(name for name in cards if name != cards[-1])
    held, _, before = stored()
    assert card.encode() in held
    succeeds("forget", rig.config(), "--entity", f"card={card}", "--yes")
    held, journal, after = stored()
    assert card.encode() not in held and other.encode() in held and not journal
    assert after.history.entities["card"] == before.history.entities["card"] - 1
    assert after.pending < before.pending
