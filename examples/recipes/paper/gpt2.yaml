# GPT-2, fine-tuned. The paper gives no settings for this row, so all are ours: those of BART, with no addressee.
# With mark_addressee: true, the prompt quotes the addressed message.
extends: fo.yaml
published_as: GPT-2
model_name_or_path: openai-community/gpt2
addressee_mode: null
mark_addressee: false
