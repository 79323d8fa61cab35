"""From examples to a detector: episodes, then the supports to keep, then how far to trust their vote."""

from collections.abc import Iterator

import numpy as np
import torch
from msgspec import structs
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import normalize

from tickpaper import Array, InputError
from tickpaper.training import Job, log_loss
from tickpaper.training.fitting import fit, tensor
from tickpaper_strategies.matching_network.design import Design, Support
from tickpaper_strategies.matching_network.episodes import Episode, Episodes, episode_loss
from tickpaper_strategies.matching_network.examples import Examples
from tickpaper_strategies.matching_network.graph import Detector
from tickpaper_strategies.matching_network.params import MatchingParams
from tickpaper_strategies.matching_network.patterns import BREAK, CLASSES, POSSIBLE, SETUP_OF, TREND

SAMPLE_ROWS = 4096
LANDMARKS = 512
VALIDATION_EPISODES = 12
VALIDATION_QUERIES = 256
GREATEST_TRUST = 2.0


def learn(train: Examples, validation: Examples, job: Job) -> tuple[Detector, Design]:
    params: MatchingParams = job.params
    detector = Detector(params.shape, train.view)
    detector.scaler.fit(torch.from_numpy(train.spread(8 * SAMPLE_ROWS).windows()).float())
    _fit_episodes(detector.to(job.device), train, validation, job)
    detector.cpu().requires_grad_(False)
    supports = _representatives(detector, train, params.shots)
    supports = supports[np.random.default_rng(params.seed).permutation(len(supports))]
    counts = np.bincount(train.rows["label"])
    design = Design(
        window=train.view.window,
        horizon_bars=train.view.horizon_bars,
        shape=params.shape,
        shares=tuple((counts / (POSSIBLE @ counts)[SETUP_OF]).tolist()),
        trust=(1.0, 1.0, 1.0),
        supports=tuple(map(Support, supports.rows["label"].tolist(), supports.names())),
    )
    detector.adopt(detector.embed(supports), design)
    trust = [_trust(detector, validation, setup) for setup in (TREND, BREAK)]
    design = structs.replace(design, trust=(*trust, 1.0))
    detector.adopt(detector.embedded, design)
    return detector, design


def _episodes(rows: Array, seed: int) -> Episodes:
    return Episodes(rows["label"], rows["time_ns"], rows["known_ns"], seed)


def _fit_episodes(detector: Detector, train: Examples, validation: Examples, job: Job) -> None:
    params: MatchingParams = job.params
    for part, examples, least in (("training", train, 2 * params.shots), ("validation", validation, 1)):
        counts = np.bincount(examples.rows["label"], minlength=len(CLASSES))
        if counts.min() < least:
            raise InputError(
                f"the {part} span has {counts.min()} examples of {CLASSES[counts.argmin()]}, and needs "
                f"{least}; give more candles, or fewer shots"
            )
    # Training rows come first in both, so one numbering serves.
    both = train.followed_by(validation)
    training, validating = _episodes(train.rows, params.seed), _episodes(both.rows, params.seed)
    first_cut_ns, last_cut_ns = training.cuts(params.shots)
    if first_cut_ns > last_cut_ns:
        raise InputError("some patterns end before others begin; give more candles, or fewer shots")
    start_ns = int(validation.rows["time_ns"][0])
    checks = [
        validating.draw(len(CLASSES), params.shots, VALIDATION_QUERIES, start_ns)
        for _ in range(VALIDATION_EPISODES)
    ]

    def windows(rows: Array) -> Tensor:
        scaled: Tensor = detector.scaler(tensor(both[rows].windows(), job))
        return scaled

    def epoch() -> Iterator[Episode]:
        for _ in range(params.episodes):
            yield training.draw(params.ways, params.shots, max(params.batch_size // params.ways, 1))

    def loss(episode: Episode) -> Tensor:
        return episode_loss(detector.matcher, episode, windows, SETUP_OF)

    fit(detector.matcher, job, epoch, loss, lambda: torch.stack([*map(loss, checks)]).mean())


def _representatives(detector: Detector, train: Examples, shots: int) -> Examples:
    """For each class, the few whose vote comes nearest to that of the whole class: kernel herding.

    Labels this noisy make the vote of a random few mostly luck.
    """
    landmarks = normalize(detector.embed(train.spread(LANDMARKS)), dim=1)
    chosen = []
    for label in range(len(CLASSES)):
        rows = np.flatnonzero(train.rows["label"] == label)
        rows = rows[:: max(len(rows) // (2 * SAMPLE_ROWS), 1)]
        cosines = normalize(detector.embed(train[rows]), dim=1) @ landmarks.T
        likeness = (detector.matcher.scale() * (cosines - 1)).exp()
        errors = likeness / likeness.mean(dim=0) - 1
        own, total = errors.square().sum(dim=1), torch.zeros(len(landmarks))
        for _ in range(shots):
            best = int((own + 2 * errors @ total).argmin())
            total += errors[best]
            own[best] = torch.inf
            chosen.append(rows[best])
    return train[np.array(chosen)]


def _trust(detector: Detector, validation: Examples, setup: int) -> float:
    """The weight on the vote that has the least log loss. At 0 the model gives the setup's usual shares."""
    examples = validation[validation.rows["setup"] == setup].spread(4 * SAMPLE_ROWS)
    logits = (
        detector.matcher(detector.embed(examples), detector.supports, detector.members)[0].double().numpy()
    )
    log_prior = detector.log_prior[setup].numpy()

    def loss(trust: float) -> float:
        return log_loss(softmax(trust * logits + log_prior, axis=1), examples.rows["label"])

    return round(float(minimize_scalar(loss, bounds=(0, GREATEST_TRUST), method="bounded").x), 3)
