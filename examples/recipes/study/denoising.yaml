# Stands in for BART's pre-training, which teaches a model to copy from its input.
train_file: $MPDRG_DATA/ubuntu-irc/train
hide_given_links: true
first_labels: previous
prior: uniform
do_e_step: false
objective: denoising
window: 2
scratch_model:
  vocab_size: 8192
  d_model: 256
  encoder_layers: 3
  decoder_layers: 3
  encoder_attention_heads: 4
  decoder_attention_heads: 4
  encoder_ffn_dim: 1024
  decoder_ffn_dim: 1024
  max_position_embeddings: 512
max_context_length: 192
max_response_length: 32
num_em_rounds: 3
per_device_train_batch_size: 384
learning_rate: 1.0e-3
addressee_learning_rate: 0
warmup_steps: 150
bf16_if_supported: true
save_strategy: "no"
