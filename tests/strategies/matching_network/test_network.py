import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from tickpaper_strategies.matching_network.design import Shape
from tickpaper_strategies.matching_network.episodes import Episodes
from tickpaper_strategies.matching_network.network import Matcher, membership

BENCHMARK = Path(__file__).parents[3] / "benchmarks" / "matching_network.py"
LABELS = torch.tensor([0, 1, 2, 0, 1, 0])


def voted(shape):
    torch.manual_seed(0)
    matcher, queries = Matcher(shape, 1, 4).requires_grad_(False), torch.randn(7, shape.width)
    supports = matcher.encode_supports(torch.randn(len(LABELS), shape.width))
    return matcher, queries, supports, matcher(queries, supports, membership(LABELS))[0].softmax(dim=1)


def test_the_vote_is_attention_over_scaled_cosines_with_class_sizes_evened_out():
    _, queries, supports, found = voted(Shape(context_steps=0))
    attention = (10 * torch.cosine_similarity(queries[:, None], supports, dim=2)).softmax(dim=1)
    wanted = torch.stack([attention[:, label == LABELS].mean(dim=1) for label in range(3)], dim=1)
    torch.testing.assert_close(found, wanted / wanted.sum(dim=1, keepdim=True))


def test_the_prototype_head_goes_by_distance_to_class_means():
    _, queries, supports, found = voted(Shape(context_steps=0, head="prototype"))
    means = torch.stack([supports[label == LABELS].mean(dim=0) for label in range(3)])
    distances = torch.cdist(queries / queries.norm(dim=1, keepdim=True), means)
    torch.testing.assert_close(found, (-5 * distances**2).softmax(dim=1))


def test_a_support_that_is_not_voting_is_neither_counted_nor_read():
    matcher, queries, supports, everyone = voted(Shape())
    silenced = matcher(queries, supports, membership(LABELS) * torch.tensor([1, 1, 1, 1, 0, 0]))[0]
    torch.testing.assert_close(silenced, matcher(queries, supports[:4], membership(LABELS[:4]))[0])
    assert not torch.allclose(silenced.softmax(dim=1), everyone)


def test_episodes_are_balanced_shuffled_and_never_overlap_in_time():
    labels, times = np.random.default_rng(0).integers(0, 5, 300), np.arange(300)
    episodes, orders = Episodes(labels, times, times + 8, seed=0), set()
    for _ in range(200):
        episode = episodes.draw(3, 4, 6)
        assert episode.supports.max() + 8 < episode.queries.min()
        assert len(set(episode.supports)) == 12
        assert list(np.bincount(episode.support_labels)) == [4, 4, 4]
        assert (labels[episode.supports] == episode.classes[episode.support_labels]).all()
        assert (labels[episode.queries] == episode.classes[episode.query_labels]).all()
        orders.add(tuple(episode.support_labels))
    assert len(orders) > 150


@pytest.mark.slow
def test_few_shot_on_classes_unseen_in_training():
    found = runpy.run_path(BENCHMARK)["few_shot_scores"](Shape())
    assert found["5-shot"] > 0.9 > found["5-shot, raw nearest neighbour"]
    assert abs(found["5-shot"] - found["5-shot, sorted by class"]) < 0.02
