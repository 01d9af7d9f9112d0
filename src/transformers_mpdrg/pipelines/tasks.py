"""Where a checkpoint's configuration finds the two pipelines. It is saved as `mpdrg_pipelines.py`."""

from .reply_parsing import ReplyParsingPipeline
from .response import MultiPartyResponsePipeline

__all__ = ["MultiPartyResponsePipeline", "ReplyParsingPipeline"]
