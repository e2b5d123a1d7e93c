"""The mathematics, on made-up keys."""

import ast
import math
import random
from array import array
from itertools import product

import numpy as np
import pytest

import spamnb
from spamnb.bayes import calibration, fit, formula
from spamnb.bayes.corrections import correct
from spamnb.bayes.formula import Field, Part
from spamnb.bayes.model import NO_PRIOR, Calibration, Example, Keys, Model, Table
from spamnb.bayes.scorer import Scorer
from spamnb.bayes.site import SiteScorer, spam_scorer
from spamnb.evaluation import metrics
from spamnb.labels import SPAM_CLASSES
from spamnb.storage.model_file import History, Trained
from spamnb.tokens.fields import BODY, FIELD_NAMES
from spamnb.tokens.tokenizer import keys_of
from spamnb.tokens.vocabulary import Vocabulary
from tests.support import ROOT, mail

FIELDS = (Field(1.0, Part.WORDS), Field(1.5, Part.HEADERS), Field(1.0, Part.TRAITS, 0.75))


def example(label, keys, sizes):
    return Example(label, Keys(array("Q", keys), array("I", sizes)))


def examples(count, classes=2):
    choose = random.Random(5)
    for _ in range(count):
        label = choose.randrange(classes)
        fields = [
            choose.sample(range(label * 9, 40 + label * 9), choose.randint(0, 12)) for _ in FIELDS
        ]
        keys = [
            key
            for field, found in enumerate(fields)
            for key in keys_of(map(b"%d".__mod__, found), field)
        ]
        yield example(label, keys, map(len, fields))


def test_short_words_have_their_own_key_in_every_field():
    words = [bytes(letters) for letters in product(range(97, 123), repeat=2)]
    # Recipients keep the keys that they had among the headers. Their tokens start with to: or cc:.
    fields = [number for number, name in enumerate(FIELD_NAMES) if name != "recipient"]
    keys = [key for field in fields for key in keys_of(words, field)]
    assert len(set(keys)) == len(keys)


def test_the_textbook_posterior():
    """A prior of 0.008, and one token with likelihoods 0.98 and 0.03."""
    smoothing = formula.SMOOTHING
    weight = 1 / formula.field_factor(Field(1.0, Part.WORDS), 1)
    counts = (30 - smoothing, 980 - smoothing)
    model = Model(
        SPAM_CLASSES,
        (Field(weight, Part.WORDS),) * len(FIELD_NAMES),
        keys_of([b"positive"], BODY),
        counts,
        (1, 1),
        (9, 9),
        (9, 9),
    )
    trained = Trained(model, Vocabulary.build({}), History(1))
    classifier = spamnb.Classifier(trained, settings=spamnb.Settings(prior=0.008))
    assert round(classifier.classify(mail("positive")).probability, 4) == 0.2085


@pytest.mark.parametrize("classes", [SPAM_CLASSES, ("a", "b", "c")])
def test_fitting_on_arrays_agrees_with_the_scorer(classes, monkeypatch):
    monkeypatch.setattr(fit, "EXCHANGE_RATE", math.inf)
    monkeypatch.setattr(fit, "_BLOCK_TOKENS", 300)
    prior = (
        Table(sorted(keys_of([b"20", b"30"], 0)), [0.5, 3.0], 1) if len(classes) == 2 else NO_PRIOR
    )
    stepped = fit.fit(classes, FIELDS, [], prior).model
    for each in examples(200, len(classes)):
        predicted = fit.Learner(stepped, [each]).learn(0)[0]
        for kind, part, target in product(range(2), range(2), range(1, len(classes))):
            only = Calibration(float(kind), 1 - part, part)
            scorer = Scorer(stepped._replace(calibration=only), target)
            expected = scorer.log_odds(scorer.tally(each.keys))
            assert predicted[kind][target][part] == pytest.approx(expected, abs=1e-4)
        stepped = fit.step(stepped, [each])
    fitted = fit.fit(classes, FIELDS, examples(200, len(classes)), prior).model
    assert list(fitted.keys) == list(stepped.keys)
    assert list(fitted.counts) == pytest.approx(list(stepped.counts), abs=1e-3)


def test_a_field_is_discounted_by_its_size_unless_it_holds_signs():
    weighed = formula.evidence(FIELDS, (4, 2, 9), (1.0, -2.0, 3.0))
    assert weighed == pytest.approx([0.65 / 6**0.7, -2 * 1.5 * 0.65 / 4**0.7, 1.95 / 2**0.7])


def test_unknown_tokens_dilute_a_field_only_up_to_its_usual_size():
    assert formula.witnesses([3, 900, 900], [2, 5, 40], [10, 10, 10]) == [3, 10, 40]


def test_the_prior_cancels_a_lean_towards_spam_and_gives_no_credit():
    assert [formula.backed(1.0, spam, 2.0) for spam in (0.5, 2.0, 9.0)] == [1.0, 2.0, 3.0]


def test_good_words_rescue_only_what_the_rest_leaves_in_doubt():
    def taken_back(*weighed):
        return formula.padding(sum(weighed), formula.credit(FIELDS, weighed))

    assert taken_back(-9.0, 0.9, 0.0) == taken_back(6.0, -9.0, 0.0) == 0
    assert taken_back(-9.0, 5.0, 0.0) == 9


@pytest.mark.parametrize("with_site", [False, True])
def test_shares_add_up_and_preloading_changes_no_bit(with_site):
    mail_stream = list(examples(300))
    model = fit.fit(SPAM_CLASSES, FIELDS, mail_stream[:20]).model
    site = fit.fit(SPAM_CLASSES, FIELDS, mail_stream[20:200]).model if with_site else None
    preloaded, changing = spam_scorer(model, site), spam_scorer(model, site)
    preloaded.preload()
    changing.preload(is_changing=True)
    for _label, message in mail_stream[200:]:
        lazy = spam_scorer(model, site)
        shares, log_odds = list(lazy.shares(message)), lazy.log_odds(lazy.tally(message))
        tallies = [list(map(list, s.tally(message)[:4])) for s in (lazy, preloaded, changing)]
        assert tallies[0] == tallies[1] == tallies[2]
        named = sum(lazy.reckon(lazy.tally(message))[1:])
        assert named + sum(share.log_odds for share in shares) == pytest.approx(log_odds)
        assert all(share.log_odds >= 0 for share in shares if share.field == 2)


def test_a_site_makes_up_for_thin_mail_only_as_far_as_it_predicts_it():
    site = Model(SPAM_CLASSES, FIELDS, [1], [0.0, 50.0], [0, 50], (50, 50), (9000, 9000))

    def coverage(**weights):
        own = site._replace(messages=(8, 12), calibration=Calibration(**weights))
        return spam_scorer(own, site).coverage

    assert coverage(site_weight=0.15) < 0.3 and coverage(own_weight=0.03) > 0.85


def test_a_spam_correction_sticks_though_the_site_has_too_little_ham():
    fields = (Field(60.0, Part.WORDS),)
    site = Model(SPAM_CLASSES, fields, [1], [0.0, 50.0], [0, 50], (50, 50), (8, 900))
    site = site._replace(calibration=Calibration(usually_known=(0.1, 0.1)))
    own, cutoff = fit.fit(SPAM_CLASSES, fields, []).model, formula.logit(0.99)
    spam = example(1, range(1, 11), [10])
    before = SiteScorer(own, site)
    assert sum(before.evidence(before.tally(spam.keys))) > 9
    assert before.log_odds(before.tally(spam.keys)) < cutoff
    after = SiteScorer(correct(own, [spam], lambda m: [SiteScorer(m, site)], (0, cutoff)), site)
    assert after.log_odds(after.tally(spam.keys)) > cutoff


@pytest.mark.parametrize("spam_share", [0.5, 0.1])
def test_calibration_finds_the_true_slope_and_the_best_setting(spam_share, monkeypatch):
    monkeypatch.setattr(calibration, "SLOPE_PRECISION", 1.0)
    generator = np.random.default_rng(6)
    labels = (generator.random(8000) < spam_share).astype(np.intp)
    true_log_odds, noise = generator.normal(4 * labels - 2, 2), generator.normal(0, 5, 8000)
    predictions = np.zeros((8000, 2, 2, 2))
    # The noise cancels where the plain counts have a share of 0.16.
    for kind, error in enumerate((0.16 * noise, -0.84 * noise)):
        predictions[:, kind, 1] = (true_log_odds / 8 + error)[:, None]
    found, *_ = calibration.calibrate(predictions, labels)
    assert found.plain_share == pytest.approx(0.16, abs=0.005)
    assert (found.text_scale + found.header_scale) / 8 == pytest.approx(1, abs=0.1)


def test_tokens_that_say_nothing_are_dropped():
    telling = [example(n % 2, [n % 2, 100 + n], [2, 0, 0]) for n in range(3000)]
    fitted = fit.fit(SPAM_CLASSES, FIELDS, telling)
    assert {0, 1} <= set(fitted.model.keys)
    assert fitted.dropped_tokens > 100


def test_an_unlikely_label_weighs_less_but_never_nothing():
    assert formula.surprise(0.5, 2) > formula.surprise(1e-9, 2) > formula.surprise(0.999, 2) == 0


def test_metrics_agree_with_counting_pairs():
    choose = random.Random(7)
    ham, spam = ([choose.randint(low, low + 9) for _ in range(200)] for low in (0, 6))
    scores = metrics.Scores([0] * 200 + [1] * 200, ham + spam)
    wrong = sum((h > s) + (h == s) / 2 for h in ham for s in spam)
    assert scores.roc_area_above() == pytest.approx(100 * wrong / 200**2)
    assert scores.missed_at(0.0) == 100 * sum(s <= max(ham) for s in spam) / 200
    assert metrics.rate(0, 100)[3:] == pytest.approx((0, 0.037), abs=1e-3)


def test_nothing_calls_blas_which_a_forked_process_must_not_on_macos():
    for path in (ROOT / "spamnb").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            assert not isinstance(node, ast.MatMult), path
            name = getattr(node, "attr", None) or getattr(node, "arg", None)
            assert name not in ("dot", "matmul", "tensordot", "linalg", "optimize"), path


def test_mail_unfamiliar_to_the_site_is_doubted_until_the_user_has_ham():
    fields, usual = (Field(60.0, Part.WORDS),), Calibration(usually_known=(0.9, 0.9))
    site = Model(SPAM_CLASSES, fields, [1], [0.0, 50.0], [0, 50], (50, 50), (900, 900), usual)
    own, strange = fit.fit(SPAM_CLASSES, fields, []).model, example(1, range(1, 11), [10]).keys
    new, settled = (SiteScorer(own._replace(messages=(ham, 0)), site) for ham in (0, 100))
    assert new.log_odds(new.tally(strange)) < 4.6 < settled.log_odds(settled.tally(strange))
