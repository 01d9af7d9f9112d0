"""Comparing two ways of cutting the same messages into threads, as Kummerfeld et al. (ACL 2019) do."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

_CELLS_PER_MATCHING = 2000


def connect(left: np.ndarray, right: np.ndarray, size: int) -> np.ndarray:
    """Component labels, shape `(size,)`, of the graph whose edges join `left[i]` and `right[i]`."""
    graph = sparse.coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def f1_score(matched: int, predicted: int, true: int) -> float:
    """F1, 0 to 100, from counts; 0 when there is nothing on either side."""
    return 200 * matched / (predicted + true) if predicted + true else 0.0


def thread_metrics(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """`vi`, `one_to_one` and `exact_f1`, 0 to 100, for two arrays of thread labels of shape `(messages,)`."""
    total = len(true)
    _, rows, true_sizes = np.unique(true, return_inverse=True, return_counts=True)
    _, columns, predicted_sizes = np.unique(predicted, return_inverse=True, return_counts=True)
    cells, shared = np.unique(rows * len(predicted_sizes) + columns, return_counts=True)
    rows, columns = np.divmod(cells, len(predicted_sizes))
    of_true, of_predicted = shared / true_sizes[rows], shared / predicted_sizes[columns]
    variation = -(shared * np.log2(of_true * of_predicted)).sum() / total
    exact = int(((of_true == 1) & (of_predicted == 1) & (shared > 1)).sum())
    return {
        "vi": float(100 * (1 - variation / np.log2(total))) if total > 1 else 100.0,
        "one_to_one": 100 * _best_overlap(rows, columns, shared) / total,
        "exact_f1": f1_score(exact, int((predicted_sizes > 1).sum()), int((true_sizes > 1).sum())),
    }


def _best_overlap(rows: np.ndarray, columns: np.ndarray, shared: np.ndarray) -> int:
    """The most messages that a one-to-one pairing of threads can cover."""
    # The solver's time grows with the square of its input, so it gets a few independent groups of threads at a time.
    offset = rows.max() + 1
    groups = connect(rows, columns + offset, offset + columns.max() + 1)[rows]
    batches = (np.cumsum(np.bincount(groups)) // _CELLS_PER_MATCHING)[groups]
    order = np.argsort(batches, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(batches[order])) + 1)
    return sum(_match(rows[part], columns[part], shared[part]) for part in parts)


def _match(rows: np.ndarray, columns: np.ndarray, shared: np.ndarray) -> int:
    rows, columns = (np.unique(side, return_inverse=True)[1].astype(np.int32) for side in (rows, columns))
    size = int(rows.max()) + 1
    # Every row must be matched and a weight of 0 means no edge: each row gets a spare column, and all weights gain 1.
    weights = sparse.hstack([sparse.csr_array((shared + 1.0, (rows, columns))), sparse.eye_array(size)], format="csr")
    return int(weights[min_weight_full_bipartite_matching(weights, maximize=True)].sum()) - size
