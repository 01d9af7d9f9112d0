"""Ends a rank's part in a run that several processes share."""

import time

import torch

GLOO_GRACE_SECONDS = 1.0


def leave_process_group() -> None:
    """Close the connection to the other ranks, if there is one. Call this last, before the process exits."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return
    torch.distributed.destroy_process_group()
    # Gloo's threads outlive a group that DDP or DeepSpeed still refers to, and torch cannot wait for them.
    # One that frees its last tensor while Python shuts down aborts the process, though the run went well.
    time.sleep(GLOO_GRACE_SECONDS)
