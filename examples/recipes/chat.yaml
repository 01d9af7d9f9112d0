# For your own chat on a laptop: mpdrg train examples/recipes/chat.yaml --train_file EXPORT --output_dir my-bot
# It trains on at most 1,800 examples. More is better: with a GPU or a night to spare, add --shard_size null.
model_name_or_path: facebook/bart-base
inner_dropout: 0
max_context_length: 192
max_response_length: 32

num_em_rounds: 3
shard_size: 600
prune_top_k: 3
prune_mass: 0.95
alpha_floor: 0.5
validation_share: 0.1
max_eval_examples: 80

use_lora: true
learning_rate: 1.0e-3  # for the adapter. With --use_lora false, give --learning_rate 5e-5
warmup_steps: 10
bf16_if_supported: true
save_total_limit: 1
