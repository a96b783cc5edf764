import itertools
import types

import pytest

from labse_jax.display import progress
from labse_jax.jobs.filtering.options import FilterSettings


@pytest.mark.parametrize(
    ("total", "expected"),
    [
        (100, []),
        (630, ["This will take about 10 minutes."]),
        (7230, ["This will take about 2.0 hours. With --screen auto"]),
    ],
)
def test_long_work_logs_its_expected_time_once(total, expected, monkeypatch, capsys):
    now = types.SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: now.seconds))
    advice = FilterSettings().advice_if_slow()
    with progress.reporting(), progress.progress_bar(total, " rows", advice=advice) as bar:
        # A slow start, and then a row a second.
        for seconds in itertools.chain([500], [10] * 8):
            now.seconds += seconds
            bar.update(10)

    lines = [line for line in capsys.readouterr().err.splitlines() if "will take" in line]
    assert [line.partition(",")[0] for line in lines] == expected
    assert not FilterSettings(screen="auto").advice_if_slow()
