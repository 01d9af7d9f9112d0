"""Runs the model over validation or test examples, and measures it."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from datasets import Dataset
from transformers import EvalPrediction, Seq2SeqTrainer

from ..data.batches import labelled_examples
from ..data.sampling import shard_for_round
from ..data.table import ExampleTable, Labels, RowIndices
from ..linking.candidates import Mask
from ..linking.posterior import Scores, log_posterior
from ..metrics.responses import is_echo, response_metrics
from .e_step import EStep
from .outcomes import Outcomes, ScoredExamples, latest_parent, outcomes, summarise
from .scorers import ModelLikelihood
from .selection import apply_selector, most_probable

logger = logging.getLogger(__name__)


class Validation(NamedTuple):
    """The `rows` of `table` to validate on, and for each example whether its given link is `known` to the prior."""

    table: ExampleTable
    rows: RowIndices
    known: Mask

    @classmethod
    def of(cls, examples: Dataset, name: str, limit: int | None) -> "Validation":
        """At most `limit` of `examples`, those with given links first, and the same in every run."""
        table = ExampleTable(examples, name)
        limit = limit or len(table)
        rows = shard_for_round(np.flatnonzero(table.has_gold), limit, 1, seed=0)
        if len(rows) < limit:
            unlinked = shard_for_round(np.flatnonzero(~table.has_gold), limit - len(rows), 1, seed=0)
            rows = np.union1d(rows, unlinked)
        return cls(table, rows, known=np.zeros(len(table), dtype=bool))


def validation_sets(eval_dataset: Dataset | Mapping[str, Dataset], limit: int | None) -> dict[str, Validation]:
    """Each set of Trainer's `eval_dataset` by its name, which is empty if there is only one."""
    if not isinstance(eval_dataset, Mapping):
        return {"": Validation.of(eval_dataset, "eval_dataset", limit)}
    return {name: Validation.of(examples, f"eval_dataset[{name!r}]", limit) for name, examples in eval_dataset.items()}


class _Measurement(NamedTuple):
    predictions: list[str]
    references: list[str]
    metrics: dict[str, float]
    examples: Dataset
    outcomes: Outcomes


class Prediction(_Measurement):
    """What `EMTrainer.predict` returns. It unpacks into its first five attributes.

    If any example has a given link, those five cover the examples that have one.

    Attributes:
        predictions: The generated replies, with `predict_with_generate`.
        references: The true replies.
        metrics: As from `evaluate`.
        examples: The examples that those replies are for: the ones whose addressee is in the window.
        outcomes: The values that `metrics` are means of, NaN where an example does not count.
        addressees: For every input example, in order, the position in its `messages` that the model links it to.
            -1 starts a thread, -2 lies before the window, and -3 means that it was not scored.
        posteriors: For every input example, the probabilities behind that [examples, window + 2]. Indexing a row with
            its addressee gives the confidence.
    """

    addressees: Labels
    posteriors: Scores


class Evaluator:
    """Measures a trainer's model with the run's own prior, scorer and selector. Every rank calls this together."""

    def __init__(self, trainer: Seq2SeqTrainer, e_step: EStep) -> None:
        self.trainer, self.e_step = trainer, e_step
        self.args, self.plugins, self.inference = e_step.args, e_step.plugins, e_step.inference

    def score(self, validation: Validation) -> ScoredExamples:
        """The evidence on every candidate of the validation examples, and their given links."""
        self._cast_for_full_eval()
        table, rows, _ = validation
        evidence = own = self.e_step.score(*validation, prune=False, description="Validation", on_batch=self._on_batch)
        if "scorer" in self.plugins.custom:  # the loss must still be that of the model, or it could not choose a round
            scorer = ModelLikelihood(self.args.e_step_token_budget)
            own = self.e_step.score(*validation, prune=False, description="Loss", scorer=scorer)
        encode = self.inference.processor.encode
        return ScoredExamples(
            log_prior=evidence.log_prior,
            log_likelihood=evidence.log_likelihood,
            model_log_likelihood=own.log_likelihood,
            gold=table.gold(rows),
            tokens=np.array([len(encode(example, [0]).response) for example in table.stream(rows)]),
            context_sizes=table.context_sizes[rows],
        )

    def posterior(self, scored: ScoredExamples) -> Scores:
        """The log-posterior under the current weight."""
        return log_posterior(scored.log_prior, scored.log_likelihood, self.inference.processor.likelihood_weight)

    def label(self, posterior: Scores) -> Labels:
        """A custom selector's labels, or else the most probable ones, even in a run that trains on drawn labels."""
        if "selector" not in self.plugins.custom:
            return most_probable(posterior)
        return apply_selector(self.plugins.selector, posterior, 1.0, np.random.default_rng(self.args.seed))[0]

    def measure(self, table: ExampleTable, rows: RowIndices, scored: ScoredExamples, **settings: object) -> Prediction:
        """The metrics of some scored examples, with their replies if the arguments ask for them."""
        weight = self.inference.processor.likelihood_weight
        values = outcomes(scored, weight, self.label)
        metrics = summarise(values) | {"likelihood_weight": weight}

        addressees = latest_parent(scored.gold, otherwise=self.label(self.posterior(scored)))
        answerable = addressees >= 0
        rows, addressees = rows[answerable], addressees[answerable]
        replies: list[str] = []
        references: list[str] = []
        if self.args.predict_with_generate and not self.args.prediction_loss_only and len(rows):
            replies = self._generate(table, rows, addressees, settings)
            answered = table.take(rows, "response", "messages")
            references = [example["response"] for example in answered]
            addressed = [example["messages"][at]["text"] for example, at in zip(answered, addressees, strict=True)]
            metrics["echo"] = 100 * float(np.mean(list(map(is_echo, replies, addressed))))
            with_meteor = self.args.metric_for_best_model in ("meteor", "eval_meteor")
            scores = response_metrics(replies, references, meteor=with_meteor)
            metrics |= {name: value for name, value in scores.items() if isinstance(value, float)}

        if self.trainer.compute_metrics and not len(rows):
            logger.warning("compute_metrics was not called, as no example has an addressee in its window.")
        elif self.trainer.compute_metrics and replies and not self.trainer.preprocess_logits_for_metrics:
            last_batch = {"compute_result": True} if self.args.batch_eval_metrics else {}
            metrics |= self.trainer.compute_metrics(EvalPrediction(replies, references), **last_batch)
        elif self.trainer.compute_metrics:
            metrics |= self._metrics_of_logits(labelled_examples(table, rows, addressees))
        examples = table.examples.select(rows[: len(replies)], keep_in_memory=True)
        return Prediction(replies, references, metrics, examples, values)

    def predict(self, test_dataset: Dataset, *, linked_only: bool, **settings: object) -> Prediction:
        """The work of `EMTrainer.predict`, whose arguments these are."""
        table, rows, known = Validation.of(test_dataset, "test_dataset", limit=None)
        is_measured = table.has_gold if table.has_gold.any() else np.ones(len(table), dtype=bool)
        if linked_only:
            rows = rows[is_measured]
        scored = self.score(Validation(table, rows, known))
        measured = np.flatnonzero(is_measured[rows])
        prediction = self.measure(table, rows[measured], scored.take(measured), **settings)

        in_input_order = np.full((len(table), table.window + 2), np.nan)
        in_input_order[table.order[rows]] = self.posterior(scored)
        prediction.addressees = self.label(in_input_order)
        prediction.posteriors = np.exp(in_input_order)
        return prediction

    def _generate(
        self, table: ExampleTable, rows: RowIndices, addressees: Labels, settings: dict[str, object]
    ) -> list[str]:
        from_args = {"max_length": self.args.generation_max_length, "num_beams": self.args.generation_num_beams}
        settings = {name: value for name, value in from_args.items() if value} | settings
        return self.inference.generate(table, rows, addressees.tolist(), self._on_batch, **settings)

    def _metrics_of_logits(self, examples: Dataset) -> dict[str, float]:
        """`compute_metrics` through Trainer's own loop, which honours all its arguments on batches and memory."""
        trainer = self.trainer
        with self.inference.evaluating():
            output = trainer.evaluation_loop(trainer.get_test_dataloader(examples), "Evaluation")
        trainer.callback_handler.eval_dataloader = None  # or the progress bar would count later scoring against it
        metrics = {name.removeprefix("eval_"): value for name, value in output.metrics.items()}
        return {name: value for name, value in metrics.items() if name not in ("loss", "model_preparation_time")}

    def _cast_for_full_eval(self) -> None:
        """As in Trainer, the model is cast for good, and so never during training."""
        args = self.args
        if (args.fp16_full_eval or args.bf16_full_eval) and not self.trainer.is_in_train:
            self.inference.model.to(device=args.device, dtype=torch.float16 if args.fp16_full_eval else torch.bfloat16)

    def _on_batch(self) -> None:
        trainer = self.trainer
        trainer.control = trainer.callback_handler.on_prediction_step(self.args, trainer.state, trainer.control)
