from tests.kafka.rig import KEYED_LATE, clicks, messages
from tests.stream.mean_error import add_stage


def test_a_new_stage_s_column_reaches_the_predictions_across_a_restart(rig_for, monkeypatch):
    add_stage(monkeypatch)
    rig, batches = rig_for(KEYED_LATE), messages(KEYED_LATE, clicks(800), rows=400)
    for half in (batches[:1], batches[1:]):
        rig.produce(half)
        rig.serve()
    rig.assert_equals_backtest(batches)
    assert rig.predictions()[-1]["mean_error"] != 0
