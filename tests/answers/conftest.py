import pytest
from tiny_encoder import saved_encoder

from transformers_mpdrg.models.sentence_encoder import SentenceEncoder


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return SentenceEncoder.from_pretrained(saved_encoder(tmp_path_factory.mktemp("encoder")))
