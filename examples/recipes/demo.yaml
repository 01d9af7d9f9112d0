# What `make demo` trains: the recipe for your own chat, cut down to minutes on two cores.
extends: chat.yaml
model_name_or_path: mpdrg-bart-base
train_file: ../data/help-channel.log
hide_given_links: true
window: 6
num_em_rounds: 2
shard_size: 64
validation_share: 0.15
max_eval_examples: 24
learning_rate: 3.0e-4
warmup_steps: 2
save_strategy: "no"
