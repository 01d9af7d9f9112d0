# BART's text infilling and sentence permutation on the pre-training corpus: the first half of denoising-ft.
# Ours: as many steps as with EM, a message as a sentence, and the last checkpoint, as this model writes no replies.
extends: po.yaml
objective: denoising
do_e_step: false
published_as: null
validation_file: null
test_file: null
metric_for_best_model: loss
