from transformers_mpdrg.experiments.curves import curves_figure


def history(*accuracies):
    rounds = [
        {"round": number, "eval_accuracy": value + 40, "eval_likelihood_accuracy": value, "eval_previous_accuracy": 30}
        for number, value in enumerate(accuracies, 1)
    ]
    return {"rounds": rounds}


def test_each_run_is_a_line_in_both_panels_over_one_baseline():
    unmeasured = {"rounds": [{"round": 1}]}
    figure = curves_figure({"em": history(20, 35), "gold": history(45), "blind": unmeasured})
    likelihood, posterior = ({line.get_label(): list(line.get_ydata()) for line in axes.lines} for axes in figure.axes)
    assert likelihood == {"em": [20, 35], "gold": [45], "previous message": [30, 30]}
    assert posterior == {"em": [60, 75], "gold": [85], "previous message": [30, 30]}
    assert curves_figure({"blind": unmeasured}) is None
