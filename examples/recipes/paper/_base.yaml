# What every run of Li and Zhao's Table 1 shares. docs/paper.md says where to get the data and how to run them.
# "Paper" marks what the paper states, and "authors" what their fine-tuning code sets. They released no pre-training
# code, and "ours" marks what we chose where they published nothing.
model_name_or_path: facebook/bart-base  # paper
addressee_mode: input                   # paper: an embedding added to the word and position embeddings
prior: uniform                          # paper
min_selected_examples: 0                # paper: alpha follows validation accuracy alone
keep_better_labels: false               # paper: every E-step's labels are taken
stratify_selection: false               # paper: one ranking by confidence
replace_names: false                    # paper: only the speakers' own labels become "Speaker #n"
max_context_length: 384                 # authors
max_response_length: 50                 # authors
window: 16                              # ours: as much as `mpdrg prepare` keeps, and more than the benchmark has
first_labels: none                      # the benchmark has links, and `mpdrg prepare` has written the parser's

per_device_train_batch_size: 64         # authors: 64 in all, so divide it by the number of GPUs
learning_rate: 4.0e-5                   # authors, with AdamW
warmup_steps: 0.01                      # authors: 1% of the steps
lr_scheduler_type: linear               # authors
addressee_learning_rate: 2.0e-3         # ours: our addressee table starts at zero

validation_file: data/benchmark/dev.json
test_file: data/benchmark/test.json
metric_for_best_model: bleu_4           # ours: the paper keeps "the best checkpoint" and names no metric
predict_with_generate: true
generation_num_beams: 4                 # authors; their length of 5 to 50 and no repeated 5-gram are BART's defaults here
per_device_eval_batch_size: 32
