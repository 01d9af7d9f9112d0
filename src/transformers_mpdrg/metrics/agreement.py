"""Agreement between raters."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import comb


def fleiss_kappa(ratings: Iterable[Sequence[Hashable]]) -> float | None:
    """Fleiss' kappa, which is 1 for full agreement and 0 for that of chance.

    `ratings` has each subject's categories, one from each rater. Subjects with fewer than two are left out. The result
    is None when none remains, or when only one category was ever used.
    """
    subjects = [Counter(categories) for categories in ratings if len(categories) > 1]
    totals = sum(subjects, Counter())
    if len(totals) < 2:
        return None
    observed = sum(map(_share_of_agreeing_pairs, subjects)) / len(subjects)
    by_chance = sum((count / totals.total()) ** 2 for count in totals.values())
    return (observed - by_chance) / (1 - by_chance)


def _share_of_agreeing_pairs(votes: Counter[Hashable]) -> float:
    return sum(comb(count, 2) for count in votes.values()) / comb(votes.total(), 2)
