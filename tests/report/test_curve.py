import pytest
from matplotlib.image import imread

from transformers_mpdrg.report.curve import history_figure, plot_history


def test_each_measured_value_is_drawn_at_its_round():
    rounds = [
        {"round": 1, "alpha": 0.5, "labels_changed": None, "eval_bleu_4": 1.5},
        {"round": 2, "alpha": 0.75, "labels_changed": 0.25, "eval_bleu_4": float("nan"), "eval_top30_accuracy": 80},
    ]
    figure = history_figure({"format_version": 1, "rounds": rounds})
    assert {line.get_label(): line.get_xydata().tolist() for axes in figure.axes for line in axes.lines} == {
        "BLEU-4": [[1, 1.5]],
        "30% most confident": [[2, 80]],
        "Kept (alpha)": [[1, 50], [2, 75]],
        "Changed": [[2, 25]],
    }


@pytest.mark.parametrize("rounds", [[], [{"round": 1, "alpha": 1.0}]])
def test_a_sparse_history_still_gives_a_picture(tmp_path, rounds):
    plot_history({"rounds": rounds}, tmp_path / "curve.png")
    assert imread(tmp_path / "curve.png").std() > 0
    assert [path.name for path in tmp_path.iterdir()] == ["curve.png"]


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Upgrade"):
        plot_history({"format_version": 99, "rounds": []}, tmp_path / "curve.png")
