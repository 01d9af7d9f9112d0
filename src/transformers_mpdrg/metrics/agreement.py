"""Agreement between raters."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence


def fleiss_kappa(ratings: Iterable[Sequence[Hashable]]) -> float | None:
    """Fleiss' kappa, at most 1, from the categories that each subject was given, one for each of its raters.

    Subjects may have different numbers of raters; those with fewer than two are left out. The result is None when no
    subject remains, or when only one category was ever used.
    """
    subjects = [Counter(given) for given in ratings if len(given) > 1]
    totals = sum(subjects, Counter())
    if len(totals) < 2:
        return None
    agreeing = [sum(n * (n - 1) for n in votes.values()) / (votes.total() * (votes.total() - 1)) for votes in subjects]
    chance = sum((n / totals.total()) ** 2 for n in totals.values())
    return (sum(agreeing) / len(subjects) - chance) / (1 - chance)
