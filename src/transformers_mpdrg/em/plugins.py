"""The three things that a researcher can replace: the prior, the scorer and the selector."""

import functools
import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from types import LambdaType

from ..core.errors import InputError
from ..linking.candidates import Prior
from ..linking.evidence import Scorer
from ..runs.inference import Inference
from ..runs.staging import PRIOR_FOLDER
from .arguments import EMTrainingArguments
from .priors import BUILT_IN_PRIORS
from .scorers import ModelLikelihood, PretrainedScorer
from .selection import Selector, TopShare

logger = logging.getLogger(__name__)


@dataclass
class Plugins:
    """A run's prior, scorer and selector.

    Args:
        prior: Gives log p(addressee | context).
        scorer: Gives log p(response | context, addressee).
        selector: Turns posteriors into labels, and says which to train on.
        custom: The name of each that the user passed, by its role.
    """

    prior: Prior
    scorer: Scorer
    selector: Selector
    custom: dict[str, str]

    def save_prior(self, folder: Path) -> None:
        """Have a prior that can save itself do so inside a checkpoint or a finished model."""
        if hasattr(self.prior, "save_pretrained"):
            (folder / PRIOR_FOLDER).mkdir(exist_ok=True)
            self.prior.save_pretrained(folder / PRIOR_FOLDER)

    def load_prior(self, folder: Path) -> None:
        """Take back what `save_prior` wrote into `folder`."""
        if "prior" not in self.custom:
            return
        if hasattr(self.prior, "from_pretrained") and (folder / PRIOR_FOLDER).is_dir():
            self.prior = self.prior.from_pretrained(folder / PRIOR_FOLDER)
        elif hasattr(self.prior, "update"):
            logger.warning(
                f"The prior stays as it is, not as in {folder}. Give it save_pretrained and from_pretrained."
            )

    def warn_of_what_stays_behind(self) -> None:
        """A saved model holds no code of the user's, so its pipelines work without the custom plug-ins."""
        for role, name in self.custom.items():
            remedy = " Pass it to the pipelines as `prior=`." if role == "prior" else ""
            logger.warning(f"The {role} {name} does not travel with the saved model.{remedy}")


def resolve_plugins(
    args: EMTrainingArguments,
    inference: Inference,
    prior: Prior | str | None,
    scorer: Scorer | str | os.PathLike[str] | None,
    selector: Selector | None,
) -> Plugins:
    """The plug-ins that were passed to `EMTrainer`, and the built-in ones that `args` name for the rest."""
    if isinstance(prior, str):
        if prior != args.prior:
            raise InputError(f"prior is {prior!r}, but args.prior is {args.prior!r}. Name a built-in prior in args.")
        prior = None
    if selector is not None and not args.hard_em:
        raise InputError("hard_em=False only applies to the built-in selector. Draw the labels in yours.")
    given = {"prior": prior, "scorer": scorer, "selector": selector}
    custom = {role: _name_of(plugin, role) for role, plugin in given.items() if plugin is not None}

    if prior is None:
        prior = BUILT_IN_PRIORS[args.prior](inference.processor)
    if scorer is None:
        scorer = ModelLikelihood(args.e_step_token_budget)
    elif isinstance(scorer, str | os.PathLike):
        scorer = PretrainedScorer(scorer, inference.accelerator, args.e_step_token_budget)
    if selector is None:
        selector = TopShare(hard=args.hard_em, new_thread=bool(args.new_thread_candidate))
    return Plugins(prior, scorer, selector, custom)


def _name_of(plugin: object, role: str) -> str:
    """A name that is the same in a later process, by which a resumed run is told from one with other plug-ins."""
    if role == "scorer" and isinstance(plugin, str | os.PathLike):
        return Path(plugin).absolute().name
    if not callable(plugin):
        raise InputError(f"{role} is {plugin!r}. Pass a function, as docs/extending.md shows.")
    if isinstance(plugin, functools.partial):
        plain = bool | int | float | str
        given = [repr(value) for value in plugin.args if isinstance(value, plain)]
        given += [f"{name}={value!r}" for name, value in sorted(plugin.keywords.items()) if isinstance(value, plain)]
        return f"{_name_of(plugin.func, role)}({', '.join(given)})"
    name = getattr(plugin, "__name__", type(plugin).__name__)
    if not isinstance(plugin, LambdaType) or name != "<lambda>":
        return name
    code = plugin.__code__
    constants = [value for value in code.co_consts if isinstance(value, int | float | str)]
    return "lambda-" + hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:8]
