"""All that differs between the kinds of model, one file a kind."""

from .base import Backbone
from .causal import PromptBackbone
from .registry import BACKBONES

__all__ = ["BACKBONES", "Backbone", "PromptBackbone"]
