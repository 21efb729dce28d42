"""The estimators as citizens of river."""

import copy
import pickle

import numpy as np
import pytest
from river import (
    base,
    checks,
    compose,
    datasets,
    evaluate,
    feature_extraction,
    linear_model,
    metrics,
    model_selection,
    multiclass,
    naive_bayes,
    preprocessing,
    tree,
)

from ocostream import (
    BlendClassifier,
    BlendRegressor,
    HingeClassifier,
    ParameterFreeClassifier,
    ParameterFreeRegressor,
)
from tests.estimators.streams import CLASSIFIERS, ESTIMATORS, loop, messy_stream, name

BLENDS = [cls(**next(cls._unit_test_params())) for cls in (BlendClassifier, BlendRegressor)]


def score(stream, model, metric, **options):
    return evaluate.progressive_val_score(stream, model, metric, **options).get()


@pytest.mark.parametrize("model", [*ESTIMATORS, HingeClassifier(radius=1.0), *BLENDS], ids=str)
def test_rivers_own_checks_pass_with_none_skipped(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("model", ESTIMATORS, ids=str)
def test_rivers_checks_of_batches_pass(model):
    """river 0.27 runs these only on subclasses of bases that 0.28 has removed."""
    classifies = isinstance(model, base.Classifier)
    dataset = datasets.Phishing() if classifies else datasets.TrumpApproval()
    checks.common.check_predict_many_matches_predict_one(model.clone(), dataset)
    checks.common.check_learn_many_matches_learn_one(model.clone(), dataset)
    if classifies:
        checks.common.check_predict_proba_many_matches_predict_proba_one(model.clone(), dataset)


@pytest.mark.parametrize("kind", ESTIMATORS, ids=name)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_goes_on_as_the_original_does(kind, duplicate):
    rows, labels = messy_stream(kind, 200)
    model = kind.clone()
    loop(model, rows[:50], labels[:50])
    twin = duplicate(model)
    assert loop(twin, rows, labels).tolist() == loop(model, rows, labels).tolist()
    assert twin.weights == model.weights
    assert model.clone().n_examples == 0


def test_a_pipeline_learns_from_words():
    words = np.random.default_rng(0).zipf(1.3, (1_500, 8)) % 1_000
    stream = [(" ".join(f"w{word}" for word in text), 3 in text) for text in words]
    model = feature_extraction.TFIDF() | ParameterFreeClassifier()
    assert score(stream, model, metrics.Accuracy()) > 0.93


def test_a_pipeline_passes_batches_and_explains_a_row():
    import pandas as pd

    rows, labels = zip(*datasets.Phishing(), strict=True)
    model = compose.Discard("https") | ParameterFreeClassifier()
    for x, y in zip(rows, labels, strict=True):
        model.learn_one(x, y)
    assert "empty_server_form_handler" in model.debug_one(rows[0])
    batched = preprocessing.StandardScaler() | ParameterFreeClassifier()
    batched.learn_many(pd.DataFrame(rows), pd.Series(labels))
    assert (batched.predict_many(pd.DataFrame(rows)) == pd.Series(labels)).mean() > 0.88


@pytest.mark.parametrize("kind", CLASSIFIERS, ids=name)
def test_progressive_validation_with_a_delay(kind):
    assert score(datasets.Phishing(), kind.clone(), metrics.ROCAUC(), delay=50) > 0.92


@pytest.mark.parametrize("kind", CLASSIFIERS, ids=name)
def test_one_vs_rest(kind):
    model = multiclass.OneVsRestClassifier(kind.clone())
    assert score(datasets.ImageSegments(), model, metrics.Accuracy()) > 0.88


def test_model_selection_picks_it_over_a_diverging_model():
    ours = ParameterFreeRegressor()
    selector = model_selection.GreedyRegressor([linear_model.LinearRegression(), ours])
    score(datasets.TrumpApproval(), selector, metrics.MAE())
    assert selector.best_model is ours


def test_a_blend_of_regressors_shrugs_off_one_that_diverges():
    good = preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)
    blend = BlendRegressor([linear_model.LinearRegression(), good.clone()])
    rows, labels = zip(*datasets.TrumpApproval(), strict=True)
    errors = [np.abs(loop(model, rows, labels) - labels)[50:].mean() for model in (blend, good)]
    assert errors[0] < 1.05 * errors[1]
    assert blend.weights[1] > 0.999


def test_a_blend_of_classifiers_takes_many_classes_and_matches_its_best():
    models = [naive_bayes.GaussianNB(), multiclass.OneVsRestClassifier(ParameterFreeClassifier())]
    stream = list(datasets.ImageSegments().take(800))
    best = min(score(stream, model.clone(), metrics.CrossEntropy()) for model in models)
    blend = BlendClassifier(models)
    assert score(stream, blend, metrics.CrossEntropy()) < 1.05 * best
    assert sum(blend.predict_proba_one(stream[0][0]).values()) == pytest.approx(1)


def test_a_blend_hands_sample_weights_to_the_models_that_take_them():
    ours = ParameterFreeClassifier()
    blend = BlendClassifier([compose.Discard("id") | ours, naive_bayes.GaussianNB()])
    loop(blend, [{"a": 1.0}] * 1_000, [True, False] * 500, [9, 1] * 500)
    assert ours.predict_proba_one({"a": 1.0})[True] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("cls", [BlendClassifier, BlendRegressor])
def test_a_blend_refuses_a_missing_label_before_any_model_sees_it(cls):
    member = tree.HoeffdingTreeClassifier if cls is BlendClassifier else tree.HoeffdingTreeRegressor
    blend = cls([member(), member()])
    with pytest.raises(ValueError, match="nan"):
        blend.learn_one({"a": 1.0}, np.nan)
    assert not any(model.n_nodes for model in blend)


def test_a_blend_explains_a_pipeline_that_ends_in_our_model_as_one_part():
    blend = BlendRegressor(
        [compose.Discard("id") | ParameterFreeRegressor(), ParameterFreeRegressor()]
    )
    loop(blend, [{"id": n, "a": n % 7} for n in range(100)], [n % 7 for n in range(100)])
    assert "(model 0)" in blend.explain_one({"id": 1, "a": 6})
