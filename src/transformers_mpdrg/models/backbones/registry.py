"""Every backbone, by the name that a processor stores. A checkpoint's copy of this file lists only its own."""

from .bart import BartBackbone
from .base import Backbone
from .causal import PromptBackbone
from .encoder import MatchingBackbone
from .focus import FocusBackbone

BACKBONES: dict[str, type[Backbone]] = {
    backbone.name: backbone for backbone in (BartBackbone, FocusBackbone, PromptBackbone, MatchingBackbone)
}
