# Learns to reply with no addressee. The common start of the other runs.
extends: _base.yaml
start_from: denoising
addressee_mode: input
mark_addressee: false
do_e_step: false
num_em_rounds: 3
shard_size: null
per_device_train_batch_size: 384
learning_rate: 7.0e-4
addressee_learning_rate: 0
warmup_steps: 100
