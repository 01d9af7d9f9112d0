"""The parser's prior: worked out once, over whole conversations, and blind to the links that are hidden."""

import numpy as np
import pytest
from runs import EXAMPLES, skip_the_curve
from tiny import tiny_chat, tiny_trainer

import transformers_mpdrg as mp
from transformers_mpdrg.data.parsed import ParserPrior
from transformers_mpdrg.data.table import ExampleTable
from transformers_mpdrg.parsing.network.structure import StructureModel

CHAT = str(EXAMPLES / "data" / "help-channel.log")


@pytest.fixture
def parses(monkeypatch):
    """One entry for each time that the network is given a chat."""
    calls, rank = [], StructureModel.rank
    monkeypatch.setattr(StructureModel, "rank", lambda self, messages: calls.append(1) or rank(self, messages))
    return calls


def prior(examples, known=None, parser=None):
    table = ExampleTable(examples, "examples")
    known = table.is_given if known is None else np.full(len(table), known)
    return np.exp(ParserPrior.of(table, parser or mp.DiscourseParser(), known).at(np.arange(len(table))))


@pytest.mark.parametrize("first_labels", ["parser", "previous"])
def test_a_run_parses_its_chat_once(first_labels, parses, tmp_path, monkeypatch):
    skip_the_curve(monkeypatch.setattr)
    examples = mp.make_examples(tiny_chat(), 4, first_labels=first_labels)
    settings = {"prior": "structure", "num_em_rounds": 3, "shard_size": 8, "save_strategy": "no"}
    tiny_trainer(tmp_path, train=examples.shuffle(seed=0, keep_in_memory=True), **settings).train()
    assert len(parses) == 1


def test_the_stored_prior_is_the_one_that_parsing_again_gives():
    chat = [message for number in range(4) for message in tiny_chat(90, number, conversation=str(number))]
    examples = mp.make_examples(chat, 4)
    stored = prior(examples)
    np.testing.assert_allclose(stored, prior(examples.remove_columns("parsed")), atol=1e-4)
    np.testing.assert_allclose(stored.sum(axis=1), 1, atol=1e-4)


def test_a_stored_prior_is_not_used_with_other_links_in_view_or_another_parser():
    given, hidden = (mp.make_examples(tiny_chat(given=True), 4, hide_given_links=hide) for hide in (False, True))
    assert np.abs(prior(given) - prior(hidden)).max() > 0.01
    np.testing.assert_allclose(prior(given, known=False), prior(hidden), atol=1e-4)
    parser = mp.DiscourseParser()
    parser.structure.temperature *= 3
    assert np.abs(prior(hidden, parser=parser) - prior(hidden)).max() > 0.01


def by_what_it_sees(batch):
    """A prior that depends on where the chat around its batch begins."""
    positions = np.array(batch.surrounding_chat().positions)
    return np.cos(positions[:, None] * np.arange(batch.mask.shape[1]))


@pytest.mark.parametrize("custom", [None, by_what_it_sees])
def test_the_size_of_a_part_changes_no_prior(custom, tmp_path):
    examples = mp.make_examples(CHAT, 4, first_labels="previous", hide_given_links=True)
    keywords = {"prior": custom, "scorer": lambda model, processor, batch: np.zeros(batch.mask.shape)}
    found = []
    for size in (16, 4096):
        trainer = tiny_trainer(tmp_path, train=examples, prior="structure", e_step_part_size=size, keywords=keywords)
        rounds = trainer.rounds
        found.append(trainer.e_step.score(rounds.table, rounds.pool, rounds.known, prune=False, description=None))
    np.testing.assert_array_equal(*found)
