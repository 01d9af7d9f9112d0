# Better links for your own chat on a laptop, with no labels:
#   mpdrg train examples/recipes/matcher.yaml --train_file EXPORT --output_dir my-matcher
#   mpdrg parse EXPORT --model my-matcher -o threads.jsonl
# For a chat that is not in English, add
#   --model_name_or_path sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
max_response_length: 32

num_em_rounds: 3
shard_size: 6000
alpha: 0.8
validation_share: 0.05
max_eval_examples: 1000

per_device_train_batch_size: 64
learning_rate: 5.0e-5
addressee_learning_rate: 1.0e-3
warmup_steps: 10
bf16_if_supported: true
save_total_limit: 1
