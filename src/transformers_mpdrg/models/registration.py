"""Makes our classes known to transformers' Auto classes."""

from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoProcessor

from .configuration import AddresseeBartConfig
from .modeling import AddresseeBartForConditionalGeneration
from .processing import AddresseeProcessor

AutoConfig.register(AddresseeBartConfig.model_type, AddresseeBartConfig, exist_ok=True)
AutoModelForSeq2SeqLM.register(AddresseeBartConfig, AddresseeBartForConditionalGeneration, exist_ok=True)
AutoProcessor.register(AddresseeBartConfig, AddresseeProcessor, exist_ok=True)
