"""A five-tier router before and after it drops its hand-tuned cut-off of 0.65.

The tasks are simulated: each has a difficulty, each tier a skill, and the success model that
estimates P(success) is a little too hopeful.
"""

import numpy as np

from cpcli import ConformalEscalationCalibrator

COSTS = [1, 3, 8, 20, 60]
SKILLS = np.array([0.0, 0.8, 1.6, 2.4, 3.4])


def tasks(count, random):
    margin = SKILLS - random.normal(0, 2, (count, 1))
    succeeded = margin + random.logistic(size=margin.shape) > 0
    psuccess = 1 / (1 + np.exp(-(margin + 0.5 + random.normal(0, 0.5, margin.shape))))
    return psuccess, succeeded


def hand_tuned(tier_probs):
    return next((tier for tier, p in enumerate(tier_probs, 1) if p >= 0.65), 5)


def show(name, route, psuccess, succeeded):
    chosen = np.array([route(row) for row in psuccess]) - 1
    failed = ~succeeded[np.arange(len(chosen)), chosen]
    print(
        f"{name:10}  kept early and failed {np.mean(failed & (chosen < 4)):.3f}  "
        f"success {1 - failed.mean():.3f}  mean cost {np.take(COSTS, chosen).mean():.1f}"
    )


random = np.random.default_rng(0)
calibrator = ConformalEscalationCalibrator(alpha=0.05, method="cascade", costs=COSTS)
calibrator.calibrate(*tasks(500, random))
print(calibrator.guarantee)

later = tasks(20_000, random)
show("0.65", hand_tuned, *later)
show("calibrated", calibrator.route, *later)
