"""Groups a clip's utterances by voice, with hindsight. The listener must decide each as it ends."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from robot_listen.attention.people import People
from robot_listen.attention.voiceprint import Voiceprint, pooled, shipped_encoder
from robot_listen.attention.voices import MIN_WEIGHT, Voices
from robot_listen.events import Final
from robot_listen.settings import Settings

MERGE_LOG_ODDS = 0.5  # above 0, since one room and one microphone make all voices more alike
BATCH_SIZE = 100  # of new embeddings, and of the clusters that they may join, which keeps the cost linear


def reassign_voices(
    finals: Sequence[Final], embeddings: Sequence[Voiceprint | None], people: People | None
) -> None:
    """Sets each final's `voice` to its cluster and, with `people`, its `person` to the cluster's name."""
    members = defaultdict[int | None, list[Voiceprint]](list)
    for final, embedding, number in zip(finals, embeddings, cluster_voices(embeddings), strict=True):
        final.voice = number
        if embedding and number:
            members[number].append(embedding)
    if people is not None:
        find_person = Voices(Settings(), people).find_person
        names = {number: find_person(pooled(cluster)) for number, cluster in members.items()}
        for final in finals:
            final.person = names.get(final.voice)


def cluster_voices(embeddings: Sequence[Voiceprint | None]) -> list[int | None]:
    """A voice number from 1 for each embedding, or None where there is too little speech to tell."""
    valid = {index: embedding for index, embedding in enumerate(embeddings) if embedding}
    indices, active, retired = list(valid), list[list[int]](), list[list[int]]()
    for first in range(0, len(indices), BATCH_SIZE):
        clusters = _merge_clusters(active + [[index] for index in indices[first : first + BATCH_SIZE]], valid)
        clusters.sort(key=max, reverse=True)
        active, retired = clusters[:BATCH_SIZE], retired + clusters[BATCH_SIZE:]
    numbers = {
        index: number
        for number, cluster in enumerate(retired + active, 1)
        if sum(valid[index].weight for index in cluster) >= MIN_WEIGHT
        for index in cluster
    }
    return [numbers.get(index) for index in range(len(embeddings))]


def _merge_clusters(clusters: list[list[int]], embeddings: dict[int, Voiceprint]) -> list[list[int]]:
    """Agglomerative clustering with average linkage, on the encoder's calibrated log odds."""
    # (clusters, dimensions + 1): the mean direction, then the mean weight.
    means = np.array([np.mean([np.append(*embeddings[n]) for n in one], axis=0) for one in clusters])
    while len(clusters) > 1:
        directions, weights = means[:, :-1], means[:, -1]
        scores = shipped_encoder().calibration.log_odds(directions @ directions.T, weights[:, None], weights)
        np.fill_diagonal(scores, -np.inf)
        if scores.max() < MERGE_LOG_ODDS:
            break
        pair = sorted(divmod(int(scores.argmax()), len(clusters)))
        means[pair[0]] = np.average(means[pair], axis=0, weights=[len(clusters[index]) for index in pair])
        clusters[pair[0]] += clusters.pop(pair[1])
        means = np.delete(means, pair[1], axis=0)
    return clusters
