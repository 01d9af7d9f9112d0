# The study in docs/results.md: does EM help on ubuntu-irc? A small pretrained model buys many more steps than
# bart-base. Every run trains on as many examples as the others, and is tested as it ends.
train_file: $MPDRG_DATA/ubuntu-irc/train/201[2-5]*
validation_file: $MPDRG_DATA/ubuntu-irc/dev
test_file: $MPDRG_DATA/ubuntu-irc/test
hide_given_links: true
first_labels: previous
prior: uniform
min_selected_examples: 0

model_name_or_path: EleutherAI/pythia-14m
window: 6
max_context_length: 128
max_response_length: 32

num_em_rounds: 3
shard_size: 800
per_device_train_batch_size: 16
learning_rate: 1.0e-4
warmup_steps: 5
save_strategy: "no"
max_eval_examples: 200
max_test_examples: 1000
