"""The parser's network, which every processor carries as its `structure`."""

from ..parsing.network.structure import StructureModel

__all__ = ["StructureModel"]
