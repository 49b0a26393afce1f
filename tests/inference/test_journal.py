import weakref

import numpy as np

from boxless.core.records import Detections
from boxless.data.tables import detections_table
from boxless.inference.inputs import gather_inputs
from boxless.inference.journal import journalled


def test_no_images_own_table_outlives_the_next_ones():
    inputs, made = gather_inputs([np.zeros((8, 8, 3), np.uint8)] * 20, None, None), []
    box = Detections(np.float32([[0, 0, 4, 4]]), np.ones(1, np.float32), np.zeros(1, np.int64))

    def compute(missing):
        for image in missing:
            assert sum(table() is not None for table in made) <= 1
            table = detections_table({image.name: box}, ["ship"])
            made.append(weakref.ref(table))
            yield table

    with journalled(inputs, compute, "", None) as rows:
        assert rows["image"].to_pylist() == [image.name for image in inputs]
