"""The trainer."""

import logging
import shutil
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import EvalPrediction, TrainerControl

from ..core.errors import InputError
from ..core.priors import DEFAULT_LIKELIHOOD_WEIGHT
from ..data.corpus import Corpus
from ..metrics.responses import response_metrics
from ..models.kernels import attention_for_changing_shapes
from ..models.processing import AddresseeProcessor
from ..report.curve import plot_history
from ..runs.checkpoints import SCRATCH_FOLDER
from ..runs.history import CURVE_FILE, make_history, write_history, write_labels
from ..runs.lora import with_lora
from .arguments import EMTrainingArguments
from .callbacks import RoundCallback
from .e_step import EStep
from .evaluation import Validation
from .m_step import ExampleCollator, RoundView
from .rounds import Rounds
from .trainer_publishing import PublishingTrainer
from .validation import outcomes, summarise

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """What `EMTrainer.predict` returns.

    `predictions` and `references` are the generated and true replies of `examples`, which are those whose addressee is
    in the window. `outcomes` holds the per-example values behind `metrics`, NaN where an example does not count.
    """

    predictions: list[str]
    references: list[str]
    metrics: dict[str, float]
    examples: Any
    outcomes: dict[str, np.ndarray]


class EMTrainer(PublishingTrainer):
    """A `Seq2SeqTrainer` that infers who each response answers while it learns to write them.

    One `train()` runs all rounds. Each round after the first scores every candidate addressee of a shard of the
    examples (the E-step), and then trains on the most confident labels (the M-step).

    Args:
        model: From `load_model`: `AddresseeBartForConditionalGeneration`, or a causal model; or a `PeftModel` of one.
        args: `EMTrainingArguments`.
        train_dataset, eval_dataset: From `make_examples`. Validation data is optional, and so are its links.
        processing_class: An `AddresseeProcessor`.
        compute_metrics: Gets the generated and the true replies as strings, when `predict_with_generate` is set.
        kwargs: As for `Seq2SeqTrainer`.
    """

    args: EMTrainingArguments
    control: TrainerControl

    def __init__(
        self,
        model: Any = None,
        args: EMTrainingArguments | None = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: AddresseeProcessor | None = None,
        **kwargs: Any,
    ) -> None:
        if model is None or not isinstance(args, EMTrainingArguments) or not hasattr(processing_class, "backbone"):
            raise InputError("EMTrainer needs a model, args=EMTrainingArguments(...) and an AddresseeProcessor.")
        processor: Any = processing_class
        processor.backbone.prepare_for_training(model, processor.max_response_length)
        model = with_lora(model, args.use_lora, args.lora_rank)
        recomputing = getattr(args, "activation_checkpointing_kwargs", None) or args.gradient_checkpointing_kwargs or {}
        if recomputing.get("use_reentrant") and getattr(model.config, "shares_encoder", False):
            raise InputError("use_reentrant=True cannot train the shared model's attention bias. Leave it out.")
        if args.n_gpu > 1:
            logger.warning(f"Using 1 of {args.n_gpu} GPUs. To use them all, start the run with `accelerate launch`.")
            args._n_gpu = 1
        collator = data_collator or ExampleCollator(processor)
        super().__init__(model, args, collator, eval_dataset=eval_dataset, processing_class=processor, **kwargs)
        self.model_accepts_loss_kwargs = True  # compute_loss divides by the tokens of the whole step

        self.e_step = EStep(self.model, processor, args, self.accelerator)
        self.validation = None
        if eval_dataset is not None:
            self.validation = Validation.of(eval_dataset, "eval_dataset", args.max_eval_examples)
        if train_dataset is not None:
            self._prepare_rounds(Corpus(train_dataset, "train_dataset"))

    def _prepare_rounds(self, corpus: Corpus) -> None:
        args, processor = self.args, self.processing_class
        if args.likelihood_weight is not None:
            processor.likelihood_weight = args.likelihood_weight
        elif args.prior != processor.prior:
            processor.likelihood_weight = 1.0 if args.prior == "uniform" else DEFAULT_LIKELIHOOD_WEIGHT
        processor.prior, processor.new_thread_candidate = args.prior, args.new_thread_candidate
        processor.window = corpus.window
        self.rounds = rounds = Rounds(corpus, self.e_step, self.validation is not None)
        if len(rounds.held_out):
            self.validation = Validation(corpus, rounds.held_out, rounds.known)
        self.train_dataset = RoundView(
            rounds.m_step_size, Path(args.output_dir, SCRATCH_FOLDER, str(args.process_index))
        )
        self.add_callback(RoundCallback(self._begin_round, self._write_history, self.validation is not None))

    @property
    def history(self) -> dict[str, Any]:
        """The content of `em_history.json`, so far."""
        rounds = self.rounds.state.rounds if self.train_dataset is not None else []
        return make_history(rounds, self.args.world_size, self.accelerator.distributed_type.value)

    def train(self, resume_from_checkpoint: str | Path | bool | None = None, **kwargs: Any) -> Any:
        """Run all rounds. `resume_from_checkpoint` is a checkpoint, or True for the latest whole one, if any."""
        if self.train_dataset is None:
            raise InputError("There is no train_dataset. Pass `train_dataset=make_examples(chat)`.")
        checkpoint = self._open_run(resume_from_checkpoint or self.args.resume_from_checkpoint)
        try:
            output = super().train(checkpoint, **kwargs)
        finally:
            self.train_dataset.clear()
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_local_main_process:
            shutil.rmtree(Path(self.args.output_dir, SCRATCH_FOLDER), ignore_errors=True)
        self._write_history()
        if self.args.should_save:
            plot_history(self.history, Path(self.args.output_dir, CURVE_FILE))
        return output

    def _begin_round(self, number: int) -> None:
        rounds = self.rounds
        # A run resumed in the middle of a round already has that round's labels.
        if number > len(rounds.state.rounds):
            started = time.perf_counter()
            shard, confidence = rounds.begin(number, self._parts_folder())
            record = rounds.state.rounds[-1]
            record["e_step_seconds"] = round(time.perf_counter() - started, 2)
            self.log({f"em_{name}": value for name, value in record.items() if value is not None})
            if self.args.should_save:
                write_labels(Path(self.args.output_dir), rounds.corpus, rounds.state, shard, confidence)
        selected = rounds.state.selected
        self.train_dataset.fill(rounds.corpus, selected, rounds.state.labels[selected], rounds.training_order())

    def _write_history(self) -> None:
        if self.args.should_save:
            write_history(Path(self.args.output_dir), self.history)

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Trainer's forward and backward pass, with kernels that suit batches of changing length."""
        with attention_for_changing_shapes():
            return super().training_step(*args, **kwargs)

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The mean negative log-probability of a response token, over all of a step's batches and ranks."""
        logits, targets = self.processing_class.backbone.response_logits(model, inputs)
        smoothing = self.args.label_smoothing_factor
        loss = torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)
        if num_items_in_batch is None:
            loss = loss / len(targets)
        else:
            # Gradients are averaged over ranks, and the count already covers them all.
            ranks = self.accelerator.num_processes if self.args.average_tokens_across_devices else 1
            loss = loss * ranks / num_items_in_batch
        return (loss, {"logits": logits}) if return_outputs else loss

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        """Trainer's optimizer, with the addressee table in a group of its own."""
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(*args, **kwargs)
        table = [p for name, p in self.model.named_parameters() if "addressee_" in name and p.requires_grad]
        if is_new and table:
            for group in optimizer.param_groups:
                group["params"] = [p for p in group["params"] if all(p is not row for row in table)]
            optimizer.param_groups[:] = [group for group in optimizer.param_groups if group["params"]]
            optimizer.add_param_group({"params": table, "lr": self.args.addressee_learning_rate, "weight_decay": 0.0})
        return optimizer

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval", **settings: Any
    ) -> dict[str, float]:
        """Loss, addressee accuracy and, with `predict_with_generate`, the replies' scores under `settings`."""
        validation = self.validation
        if eval_dataset is not None:
            validation = Validation.of(eval_dataset, "eval_dataset", self.args.max_eval_examples)
        if validation is None:
            raise InputError("There is nothing to evaluate. Pass `eval_dataset=make_examples(chat)`.")
        steers = self.is_in_train and eval_dataset is None and bool(self.rounds.state.rounds)
        metrics = self._measure(
            validation, metric_key_prefix, steers, self.args.predict_with_generate, settings
        ).metrics
        if steers:
            self.rounds.state.rounds[-1] |= metrics
            self._write_history()
            wanted = f"eval_{str(self.args.metric_for_best_model).removeprefix('eval_')}"
            if self.args.metric_for_best_model and wanted not in metrics:
                raise InputError(
                    f"metric_for_best_model is {self.args.metric_for_best_model}, but validation gives only "
                    f"{', '.join(metrics)}. Accuracy needs given links, and BLEU needs predict_with_generate."
                )
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(
        self, test_dataset: Any, ignore_keys: Any = None, metric_key_prefix: str = "test", **settings: Any
    ) -> Prediction:
        """Like `evaluate` on all of `test_dataset`, but returns the replies and each example's outcome too."""
        validation = Validation.of(test_dataset, "test_dataset", None)
        return self._measure(validation, metric_key_prefix, False, self.args.predict_with_generate, settings)

    def _measure(
        self, validation: Validation, prefix: str, steers: bool, generates: bool, settings: dict[str, Any]
    ) -> Prediction:
        processor = self.processing_class
        evidence, gold, labels = validation.score(self.e_step)
        if steers:
            self.rounds.learn_from_validation(evidence, gold)
            processor.likelihood_weight = self.rounds.state.likelihood_weight
        values = outcomes(evidence, gold, labels, processor.likelihood_weight)
        metrics = summarise(values) | {"likelihood_weight": processor.likelihood_weight}
        rows = validation.rows[:0]
        replies: list[str] = []
        references: list[str] = []
        if generates:
            defaults = {"max_length": self.args.generation_max_length, "num_beams": self.args.generation_num_beams}
            settings = {name: value for name, value in defaults.items() if value} | settings
            rows, replies, references = validation.replies(self.e_step, labels, **settings)
        if replies:
            scores = response_metrics(
                replies, references, meteor=self.args.metric_for_best_model in ("meteor", "eval_meteor")
            )
            metrics |= {name: value for name, value in scores.items() if isinstance(value, float)}
            if self.compute_metrics:
                metrics |= self.compute_metrics(EvalPrediction(replies, references))
        examples = validation.corpus.examples.select(rows, keep_in_memory=True)
        return Prediction(replies, references, {f"{prefix}_{name}": v for name, v in metrics.items()}, examples, values)
