"""Repeat a simulated study, and judge its estimates and intervals against the truth."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest

from transportability.errors import OverlapError
from transportability.fitting.variance import spread


@dataclass(frozen=True)
class Performance:
    truth: float
    estimates: np.ndarray
    covered: np.ndarray

    @property
    def mean(self):
        return self.estimates.mean()

    @property
    def sd(self):
        return self.estimates.std(ddof=1)

    @property
    def coverage(self):
        return self.covered.mean()

    def assert_unbiased(self, allowed=0.0):
        monte_carlo_error = self.sd / np.sqrt(len(self.estimates))
        assert abs(self.mean - self.truth) < max(3.5 * monte_carlo_error, allowed), self

    def assert_valid(self, lowest=0.93, highest=0.97, bias=0.0):
        self.assert_unbiased(bias)
        assert lowest <= self.coverage <= highest, self

    def __repr__(self):
        return (
            f"truth {self.truth:.4g} | mean {self.mean:.4g} | SD {self.sd:.3g} | "
            f"coverage {self.coverage:.1%} | {len(self.estimates)} runs"
        )


def expecting(cases, failures):
    """The cases as parameters, where `failures` gives the reason for each that is known to fail."""
    marks = {case: pytest.mark.xfail(reason=reason) for case, reason in failures.items()}
    return [pytest.param(case, marks=marks.get(case, ())) for case in cases]


def repeat(label, run, truth, *, times=1000, scale=lambda value: value, may_refuse=0.01):
    """Call `run(rng)` for an effect, on seeds 0, 1, ...; `scale=np.log` judges a ratio's bias.

    A thin tail is now and then a real gap, so a share of the draws may be refused for overlap.
    """
    answered = []
    for seed in range(times):
        try:
            effect = run(np.random.default_rng(seed))
        except OverlapError:
            if seed + 1 - len(answered) > times * may_refuse:
                raise
        else:
            answered.append((scale(effect.estimate), effect.ci[0] <= truth <= effect.ci[1]))
    rows = np.array(answered)
    performance = Performance(scale(truth), rows[:, 0], rows[:, 1])
    print(f"\n| {label} | {performance} |")
    return performance


def judge_together(label, run, truths, *, times, may_refuse=0.0):
    """Like `repeat`, where `run(rng)` gives an estimate on the tape for each of `truths`.

    Coverage must be from 93% to 97%, give or take two standard errors of the simulation.
    Studies that are refused for poor overlap are left out, if their share is at most `may_refuse`.
    """
    answers = []
    for seed in range(times):
        with suppress(OverlapError):
            estimates = run(np.random.default_rng(seed))
            answers.append((list(map(float, estimates)), spread(estimates).margin(0.95)))
    values, margins = np.moveaxis(answers, 0, -1)
    found = {
        name: Performance(truth, own, np.abs(own - truth) <= margin)
        for (name, truth), own, margin in zip(truths.items(), values, margins, strict=True)
    }
    print("", *(f"| {label} | {name} | {each} |" for name, each in found.items()), sep="\n")
    assert len(answers) >= times * (1 - may_refuse)
    noise = 2 * np.sqrt(0.05 * 0.95 / times)
    for each in found.values():
        each.assert_valid(0.93 - noise, 0.97 + noise)
