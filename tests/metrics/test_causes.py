from pathlib import Path

import pytest

from edgetext.data.samples import Region, Sample, rectangle
from edgetext.metrics.causes import count_causes
from edgetext.runtimes import Detections

FIRST, SECOND, DONT_CARE = (0, 0, 100, 20), (110, 0, 210, 20), (0, 200, 100, 220)


@pytest.mark.parametrize(
    ("boxes", "scores", "misses", "alarms"),
    [
        ([FIRST, SECOND, DONT_CARE], [0.9] * 3, {}, {}),
        ([], [], {"not seen": 2}, {}),
        ([FIRST, SECOND], [0.9, 0.2], {"under the threshold": 1}, {}),
        ([(0, 0, 210, 20)], [0.9], {"merged with a neighbour": 2}, {"several as one": 1}),
        ([(0, 0, 45, 20), (55, 0, 100, 20), SECOND], [0.9] * 3, {"found in parts": 1}, {"a part of one": 2}),
        ([(0, 0, 100, 60), SECOND], [0.9] * 2, {"badly boxed": 1}, {"badly boxed": 1}),
        ([FIRST, SECOND, (0, 100, 50, 120)], [0.9] * 3, {}, {"not text": 1}),
    ],
)
def test_each_error_gets_its_cause(boxes, scores, misses, alarms):
    sample = Sample(Path(), [Region(rectangle(*box), ignore=box == DONT_CARE) for box in (FIRST, SECOND, DONT_CARE)])
    found = Detections.of(boxes, scores, [0] * len(boxes))
    assert count_causes([sample], [found], 0.5) == {"misses": misses, "false_alarms": alarms}
