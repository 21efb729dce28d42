"""A worker says when it reads a time otherwise than its producer meant it."""

import pytest
from msgspec.structs import replace

from tests.kafka.orders import as_json
from tests.kafka.rig import LATE


@pytest.mark.parametrize(("spelling", "named"), [(None, ["sent", "known"]), ("%Y%m%d", [])])
def test_dates_as_digits_are_named_once_unless_they_have_a_format(rig_for, caplog, spelling, named):
    rig = rig_for(replace(LATE, columns=replace(LATE.columns, date_format=spelling)))
    rig.produce()
    events = [{"id": n, "sent": 20240101, "x": 1} for n in range(3)]
    rig.send([as_json(row) for row in (*events, {"id": 0, "known": 20240102, "y": 1})])
    rig.serve()
    causes = [record.cause for record in caplog.records if record.msg == "time_misread"]
    assert [cause.split("'")[1] for cause in causes] == named
    assert all('date_format = "%Y%m%d"' in cause for cause in causes)
    assert len(rig.predictions()) == 3
