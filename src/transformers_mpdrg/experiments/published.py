"""Table 1 of Li and Zhao, ACL 2023, as printed. It is only ever shown, marked as published, beside measured scores."""

RESPONSE_METRICS = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
}
_ROWS = {
    "GPT-2": (10.37, 3.60, 1.66, 0.93, 4.01, 9.53),
    "GSN": (10.23, 3.57, 1.70, 0.97, 4.10, 9.91),
    "HeterMPC": (12.26, 4.80, 2.42, 1.49, 4.94, 11.20),
    "BART": (11.25, 4.02, 1.78, 0.95, 4.46, 9.90),
    "PO": (11.78, 4.67, 2.38, 1.41, 4.98, 11.19),
    "FO": (11.47, 5.11, 2.98, 2.11, 5.23, 11.31),
    "PF": (12.31, 5.39, 3.34, 2.45, 5.52, 11.71),
    "FO + Reply-Chain": (9.11, 3.52, 1.99, 1.35, 4.32, 9.36),
    "PO w/o EM": (10.03, 3.90, 2.03, 1.18, 4.56, 9.66),
    "PF w/o EM": (11.39, 5.04, 3.02, 2.15, 5.27, 11.20),
    "Denoising + Fine-tuning": (11.49, 5.08, 3.02, 2.13, 5.25, 11.28),
}
PUBLISHED = {name: dict(zip(RESPONSE_METRICS, row, strict=True)) for name, row in _ROWS.items()}
PUBLISHED_TEST_SIZE = 5000
