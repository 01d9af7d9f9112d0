# The study in docs/results.md: does EM help a generator on ubuntu-irc? A small pretrained model buys many more steps
# than bart-base. Every run trains on 75,000 examples, and is tested as it ends.
train_file: $MPDRG_DATA/ubuntu-irc/train
validation_file: $MPDRG_DATA/ubuntu-irc/dev
test_file: $MPDRG_DATA/ubuntu-irc/test
hide_given_links: true

model_name_or_path: EleutherAI/pythia-14m
window: 5
max_context_length: 80
max_response_length: 32
# Copying is one of the things measured, so no run is kept from it.
forbid_echo: false

num_em_rounds: 3
shard_size: 25000
per_device_train_batch_size: 32
learning_rate: 2.0e-4
warmup_steps: 20
# Each run returns its last round, so that all have had as many steps.
load_best_model_at_end: false
save_total_limit: 1
max_eval_examples: 200
max_test_examples: 1000
predict_with_generate: true
