"""Every design against its known truth: once in the quick tests, 1,000 times in the slow."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from scipy.special import logit

import transportability as tp
from tests.support import designs, scenarios
from tests.support.coverage import expecting, repeat


@dataclass(frozen=True)
class Design:
    make: object
    truth: float
    keywords: dict
    lowest: float = 0.93
    highest: float = 0.97
    bias: float = 0.0

    def run(self, rng):
        made = self.make(rng)
        return made if isinstance(made, tp.Effect) else tp.estimate(made, **self.keywords)


def design(make, truth, lowest=0.93, highest=0.97, bias=0.0, **keywords):
    return Design(make, truth, keywords, lowest, highest, bias)


IPSW = {"method": "weighting", "balance": "odds"}
GLM = {"models": "glm"}
BEYOND = {"overlap": "extrapolate"}
colnet = partial(design, scenarios.colnet, 27.4)
wrong_selection = partial(design, partial(scenarios.colnet, wrong_selection=True), 27.4)
wrong_outcome = partial(design, partial(scenarios.colnet, wrong_outcome=True), 27.4)
both_wrong = partial(scenarios.colnet, wrong_selection=True, wrong_outcome=True)
shifted = partial(design, scenarios.normal_shift, 1.3)
binary = partial(design, partial(scenarios.normal_shift, binary=True))
TREATED, CONTROL = scenarios.normal_shift_risks()

DESIGNS = {
    "Scenario 1, default": colnet(),
    "Scenario 1, AIPSW": colnet(balance="odds", **GLM),
    "Scenario 1, g-formula": colnet(method="g_formula", **GLM),
    "Scenario 1, calibration": colnet(method="weighting", **GLM),
    "Scenario 1, IPSW": colnet(**IPSW, **GLM),
    "Scenario 1, TMLE": colnet(method="tmle", **GLM),
    "Selection model wrong, AIPSW": wrong_selection(balance="odds", **GLM, **BEYOND),
    "Selection model wrong, calibrated": wrong_selection(**GLM, **BEYOND),
    # Normalised weights have a bias of order 1/n. It may be a tenth of the g-formula's here, 3.8.
    "Outcome model wrong, AIPSW": wrong_outcome(balance="odds", bias=0.38, **GLM),
    "Both wrong, the default": design(both_wrong, 27.4, highest=1, **BEYOND),
    "Observational source, curved effect": design(scenarios.curved_observational, 1),
    "Interacting modifiers": design(scenarios.interacting, 1.6),
    "Segments coded 1 to 4": design(scenarios.segments, 1.8),
    "Twenty numeric codes": design(scenarios.twenty_codes, 1.6),
    "Logarithmic effect": design(scenarios.logarithmic, 0.5),
    "Zero-inflated covariate": design(scenarios.zero_inflated, 0.6),
    "Faint curve, 300 rows": design(scenarios.faint_curve, 0.147),
    "Concave response to a dose": design(
        designs.concave_dose, 2.7 * (50 / 65 - 10 / 25), contrast=(50, 10)
    ),
    "Heavy-tailed covariate": design(designs.heavy_tail, 1, **BEYOND),
    "Wavy confounder": design(designs.wavy_confounder, 1),
    "Faint effect of log income": design(designs.skewed_income, -0.24),
    "Saturating dose": design(scenarios.saturating_dose, 10 / 3),
    "Stratification": shifted(method="weighting", balance="strata"),
    "Pooled calibration": shifted(method="weighting", balance="pooled"),
    "Bootstrap": design(
        partial(scenarios.normal_shift, n=400, m=600), 1.3, inference="bootstrap", resamples=60
    ),
    "Risk difference": binary(TREATED - CONTROL),
    "Risk ratio, TMLE": binary(TREATED / CONTROL, measure="risk_ratio", method="tmle"),
    "Odds ratio": binary(np.exp(logit(TREATED) - logit(CONTROL)), measure="odds_ratio"),
    "Local survival ratios": design(
        designs.roulette, designs.ROULETTE_TRUTH, measure="survival_ratio"
    ),
    "On the treated, one sample": design(
        designs.one_observational, designs.TREATED_TRUTH, on="treated"
    ),
    "On the treated, from a trial": design(
        designs.trial_and_takers, designs.TREATED_TRUTH, on="treated"
    ),
    "Nested trial, curved effect": design(designs.nested, 1),
    "Nested trial, outcome model wrong": design(designs.nested, 1, **GLM),
    "Nested trial, non-participants": design(
        partial(designs.nested, target="nonparticipants"), designs.NESTED_OTHERS_TRUTH
    ),
    "Survey target": design(designs.survey, 1.4),
    "30 clusters": design(designs.cluster_trial, 1.45),
    "Unequal allocation in blocks": design(designs.blocked, 1.4),
    "Matched pairs": design(designs.matched_pairs, 1.4),
    "Published median": design(designs.published_median, designs.MEDIAN_TRUTH),
    "Published table": design(designs.published, 1.4),
    "Missing covariates": design(designs.missing_covariates, 1.5, missing="impute"),
    "Missing by another node": design(
        designs.missing_by_another_node, 1.3, missing="impute", imputations=10
    ),
    "Dropout by a mediator": design(designs.dropout_by_a_mediator, 1.4, missing="impute", **BEYOND),
    "Missing by block and stratum": design(
        designs.missing_by_the_design, 1.5, missing="impute", imputations=10
    ),
    "Missing outcomes": design(designs.missing_outcomes, 1.4, missing="impute"),
    "Clusters, survey, risk ratio, missing values": design(
        designs.everything,
        designs.EVERYTHING_TRUTH,
        measure="risk_ratio",
        missing="impute",
        imputations=10,
    ),
    "Flexible learner": design(designs.curved, designs.CURVED_TRUTH, models="flexible"),
    "Registry, trimmed by the entry rule": design(
        designs.registry, designs.REGISTRY_TRUTH, overlap="trim"
    ),
    "Indirect comparison": design(designs.indirect, designs.INDIRECT_TRUTH),
    "A/B revenue": design(designs.ab_test, designs.REVENUE_TRUTH, lowest=0.92),
    "A/B relative lift": design(designs.ab_test, designs.LIFT_TRUTH, lowest=0.92, measure="ratio"),
    "A/B clicks per session": design(designs.per_session, designs.PER_SESSION_TRUTH),
    "40 schools": design(designs.schools, designs.SCHOOL_TRUTH, lowest=0.92),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_one_draw_is_near_the_truth(name):
    low, high = DESIGNS[name].run(np.random.default_rng(0)).interval(0.9999)
    assert low < DESIGNS[name].truth < high


_TOO_WIDE = {
    "Dropout by a mediator": "97.5%: the weights for dropout count as known",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", expecting(DESIGNS, _TOO_WIDE))
def test_unbiased_with_nominal_coverage(name):
    chosen = DESIGNS[name]
    scale = np.log if chosen.run(np.random.default_rng(0)).scale == "log" else float
    performance = repeat(name, chosen.run, chosen.truth, scale=scale)
    performance.assert_valid(chosen.lowest, chosen.highest, chosen.bias)
