"""Made-up classifiers, transcribers and agents, on which the statistics are studied."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

TRIES = 4


class Draw(NamedTuple):
    """The columns of one version, or of old and new. `groups` are the cases' clusters."""

    sides: list[dict[str, np.ndarray]]
    groups: np.ndarray | None


class Latents:
    """Standard normals for each case, which correlate at 0.3 within any clusters."""

    def __init__(self, rng, cases: int, clusters: int):
        self.rng, self.cases = rng, cases
        self.groups = np.arange(cases) * clusters // cases if clusters else None

    def normal(self) -> np.ndarray:
        latent = self.rng.normal(size=self.cases)
        if self.groups is None:
            return latent
        return 0.7**0.5 * latent + 0.3**0.5 * self.rng.normal(size=self.groups[-1] + 1)[self.groups]

    def of_versions(self, correlation: float = 0.7) -> list[np.ndarray]:
        shared = self.normal()
        return [
            correlation**0.5 * shared + (1 - correlation) ** 0.5 * self.normal() for _ in range(2)
        ]


def classifier(shares, old, new, correlation: float = 0.7) -> Callable:
    """Classes with these `shares`, and each version's chance of being right on each."""

    def draw(latents: Latents):
        classes = len(shares)
        meant = np.searchsorted(np.cumsum(shares)[:-1] / np.sum(shares), ndtr(latents.normal()))
        wrong = (meant + latents.rng.integers(1, classes, latents.cases)) % classes
        abilities = zip((old, new), latents.of_versions(correlation), strict=True)
        leads = [ndtri(np.array(rates))[meant] + latent for rates, latent in abilities]
        return [
            {
                "meant": meant,
                "said": np.where(lead > 0, meant, wrong),
                "sure": lead * (2 * meant - 1),
            }
            for lead in leads
        ]

    return draw


def many_classes(classes: int, tail: float) -> Callable:
    rates = np.linspace(0.9, 0.5 if tail else 0.8, classes)
    return classifier(np.arange(1, classes + 1) ** -tail, rates, rates + 0.06)


def word_errors(rate: float, sigma: float) -> Callable:
    def draw(latents: Latents):
        words = np.ceil(np.exp(2.5 + 0.6 * latents.normal()))
        rates = (
            rate * factor * np.exp(sigma * latent)
            for factor, latent in zip((1, 1.3), latents.of_versions(), strict=True)
        )
        return [
            {"score": 1.0 * latents.rng.poisson(latent * words), "bottom": words}
            for latent in rates
        ]

    return draw


def cost_per_solved(rate: float) -> Callable:
    def draw(latents: Latents):
        return [
            {
                "score": factor * np.exp(0.4 * (latents.normal() + hard)),
                "bottom": 1.0 * (hard < ndtri(rate)),
            }
            for factor, hard in zip((1, 1.3), latents.of_versions(), strict=True)
        ]

    return draw


def latency(factor: float, correlation: float) -> Callable:
    return lambda latents: [
        {"score": times * np.exp(0.6 * latent)}
        for times, latent in zip((1, factor), latents.of_versions(correlation), strict=True)
    ]


def agent(skill: float) -> Callable:
    return lambda latents: [
        {
            "score": 1.0
            * (latents.rng.normal(size=(latents.cases, TRIES)) < (lead + latent)[:, None])
        }
        for lead, latent in zip((skill, skill + 0.3), latents.of_versions(), strict=True)
    ]


TWO_CLASSES = {
    "even classes": classifier((1, 1), (0.8, 0.7), (0.85, 0.8)),
    "8% positive, a lower threshold": classifier((92, 8), (0.97, 0.5), (0.85, 0.9)),
    "20% positive, like versions": classifier((4, 1), (0.93, 0.8), (0.93, 0.8), 0.9),
}
MANY_CLASSES = {
    "5 uneven classes": many_classes(5, 1.2),
    "20 even classes": many_classes(20, 0.0),
    "50 classes, most rare": many_classes(50, 1.2),
}
RATIOS = {
    "word errors": word_errors(0.08, 0.8),
    "rare word errors": word_errors(0.005, 0.5),
    "cost per solved case": cost_per_solved(0.3),
}
LATENCIES = {"latency up 20%": latency(1.2, 0.9), "the same latency": latency(1, 0.4)}
AGENTS = {"a middling agent": agent(0), "a strong agent": agent(2)}
