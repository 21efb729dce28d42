import copy

import numpy as np
import pytest

import ocostream
from ocostream.compiler.pinned import Original, Pinned
from ocostream.compiler.template import Template
from ocostream.features.dicts import encode_dicts
from ocostream.models.served import unserved
from ocostream.models.steps import LEARN, PREDICT, every_row


def test_arrays_that_share_memory_share_it_in_a_copy_and_with_nothing_else():
    matrix = np.arange(12.0).reshape(3, 4)
    template = Template((matrix, (matrix[:, 1], 5), np.zeros(0), np.ones(3, np.int8)))
    first, second = (template.view(template.block.copy()) for _ in range(2))
    first[1][0][:] = -1
    assert first[0][:, 1].tolist() == [-1, -1, -1]
    assert second[0].tolist() == matrix.tolist() == np.arange(12).reshape(3, 4).tolist()
    assert (second[1][1], second[2].size, second[3].tolist()) == (5, 0, [1, 1, 1])


def test_a_copy_of_another_type_is_refused():
    with pytest.raises(TypeError):
        Pinned((np.zeros(2),)).put_copy(1, Original((np.zeros(2, np.int64),)))


@pytest.mark.parametrize("warm_rows", [0, 30])
def test_copied_models_learn_as_built_ones_while_they_grow(warm_rows):
    random = np.random.default_rng(0)
    rows = [
        {"x": x, **{f"w{word}": 1.0 for word in random.integers(400, size=random.integers(30))}}
        for x in random.normal(size=330).tolist()
    ]
    labels, keys = random.random(330) < 0.4, random.choice(3, 300, p=[0.8, 0.19, 0.01])
    start = ocostream.ParameterFreeClassifier()
    start.learn_many(rows[300 : 300 + warm_rows], labels[300 : 300 + warm_rows])
    models = start.model_set.descendants()
    numbers = np.array([models.add(key) for key in "abcd"])[1:][keys]
    steps = every_row(300, PREDICT | LEARN)._replace(model=numbers)
    served = unserved(models.layout, 300, has_late_labels=False)
    models.run(encode_dicts(rows[:300]).rows, steps, labels[:300] * 1.0, np.ones(300), served)
    for key in range(3):
        own = np.flatnonzero(keys == key)
        alone = copy.deepcopy(start).predict_learn_many([rows[t] for t in own], labels[own])
        assert served["prediction"][own].tolist() == alone.tolist()
        assert models.examples(key + 1) == warm_rows + len(own)
