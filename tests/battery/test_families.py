from dataclasses import replace

import numpy as np
import pytest
import torch

from blindmap.battery import Training
from blindmap.battery.families import BUILT_IN, family_class
from blindmap.metrics import auc, retention


def ring(events, radius, noise, seed):
    """A circle in nine dimensions. Its centre lies in its plane, so an autoencoder reconstructs that well."""
    rng = np.random.default_rng(seed)
    angle, x = rng.uniform(0, 2 * np.pi, events), rng.normal(0, noise, (events, 9))
    x[:, :2] += radius * np.column_stack([np.cos(angle), np.sin(angle)])
    return x.astype(np.float32)


TRAINING = Training(ring(2000, 2, 0.15, 0))
ORDINARY, CENTRE = ring(500, 2, 0.15, 1), ring(500, 0, 0.08, 2)


def fitted(name, training=TRAINING, **settings):
    torch.manual_seed(0)
    family = family_class(name)(**settings)
    return family, family.fit(training)


def taught(training, teacher):
    return replace(training, teacher={name: teacher(x) for name, x in training.distillation_events().items()})


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_family_repeats_itself_scores_events_singly_and_finds_a_far_class(name):
    def graphs(events, centre, seed):
        nodes = np.random.default_rng(seed).normal(centre, 0.3, (events, 2, 3))
        return (
            np.dstack([nodes, np.tile(1 - np.eye(2), (events, 1, 1))]).reshape(events, -1).astype(np.float32)
        )

    training = Training(graphs(300, 0, 0), shape=(2, 5), known={"other": graphs(300, 1, 1)})
    training = taught(training, lambda x: x[:, :3].sum(axis=1))
    short = {"steps": 60, "updates": 4, "batch": 32, "buffer": 256}
    settings = {key: value for key, value in short.items() if key in family_class(name).model_fields}
    family, again = (fitted(name, training, **settings)[0] for _ in range(2))
    ordinary, far = graphs(100, 0, 2), graphs(100, 2, 3)
    assert np.array_equal(family.score(far), again.score(far))
    assert np.allclose(family.score(far[:1]), family.score(far)[:1], rtol=1e-4)
    assert auc(family.score(ordinary), family.score(far)) > 0.9


def test_the_plain_autoencoder_ranks_the_centre_as_more_ordinary_than_its_ring():
    family, _ = fitted("ae")
    assert auc(family.score(ORDINARY), family.score(CENTRE)).ci[1] < 0.4


@pytest.mark.parametrize("name", ["nae", "wnae"])
def test_normalizing_converges_and_removes_that_inversion(name):
    family, convergence = fitted(name)
    assert convergence.converged
    assert auc(family.score(ORDINARY), family.score(CENTRE)) > 0.95


@pytest.mark.parametrize("name", ["nae", "wnae"])
def test_a_sampler_that_does_not_move_is_unconverged(name):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 9)))[0].astype(np.float32)
    _, convergence = fitted(name, Training(TRAINING.reference @ turn), steps=200, updates=8, chain_step=1e-6)
    assert not convergence.converged


def test_the_panel_objective_sheds_inherited_misses_on_new_events_of_the_panel():
    training = taught(replace(TRAINING, panel={"centre": CENTRE}), lambda x: np.square(x[:, 2:]).sum(axis=1))
    unseen, kept = ring(500, 0, 0.08, 3), []
    for weight in (0, 0.3):
        student, _ = fitted("student", training, steps=300, panel_weight=weight)
        kept.append(retention(student.score(ORDINARY), student.score(unseen), 0.02).detection)
    assert kept[0] < 0.05 and kept[1] > 0.8


def test_the_classifiers_hardware_form_is_its_margin():
    family, _ = fitted("mlp", replace(TRAINING, known={"a": CENTRE, "b": CENTRE + 3}), steps=20)
    with torch.no_grad():
        assert np.allclose(family.hardware_form()(torch.tensor(ORDINARY)), family.score(ORDINARY), atol=1e-5)


def test_evenness_spreads_codes_that_would_crowd_into_one_cap():
    blob = np.random.default_rng(0).normal(3, 0.3, (1000, 9)).astype(np.float32)
    crowding = []
    for evenness in (0, 1):
        family, _ = fitted("nae", Training(blob), steps=200, updates=4, evenness=evenness)
        with torch.no_grad():
            crowding.append(float(family.hardware_form().encode(torch.tensor(blob)).mean(dim=0).norm()))
    assert crowding[0] > 0.95 and crowding[1] < 0.85
