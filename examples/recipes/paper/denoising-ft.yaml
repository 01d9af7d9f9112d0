# Denoising on the pre-training corpus, then fine-tuning.
extends: fo.yaml
published_as: Denoising + Fine-tuning
start_from: denoising
