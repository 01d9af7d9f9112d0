# Checks an installation in seconds: a tiny random model, and nothing to download. Its replies are nonsense.
train_file: ../data/help-channel.log
hide_given_links: true
validation_share: 0.2
scratch_model:
  addressee_mode: input
  vocab_size: 1000
  d_model: 32
  encoder_layers: 1
  decoder_layers: 1
  encoder_attention_heads: 2
  decoder_attention_heads: 2
  encoder_ffn_dim: 64
  decoder_ffn_dim: 64
max_context_length: 128
max_response_length: 24
num_em_rounds: 2
shard_size: 128
per_device_train_batch_size: 16
learning_rate: 3.0e-3
