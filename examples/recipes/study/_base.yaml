# The study in docs/results.md: does EM help on ubuntu-irc? A small model trained from nothing buys many more steps
# than bart-base. Every run starts from `denoising`, trains on as many examples as the others, and is tested as it ends.
train_file: $MPDRG_DATA/ubuntu-irc/train
validation_file: $MPDRG_DATA/ubuntu-irc/dev
test_file: $MPDRG_DATA/ubuntu-irc/test
hide_given_links: true
first_labels: previous
prior: uniform

start_from: denoising
addressee_mode: shared
mark_addressee: true
max_context_length: 192
max_response_length: 32

num_em_rounds: 4
shard_size: 20000
per_device_train_batch_size: 128
learning_rate: 7.0e-4
addressee_learning_rate: 5.0e-3
warmup_steps: 20
bf16_if_supported: true
save_strategy: "no"

predict_with_generate: true
generation_num_beams: 1
generation_max_length: 32
per_device_eval_batch_size: 1024
