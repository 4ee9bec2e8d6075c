#!/usr/bin/env bash
# Is distilgpt2 in bfloat16 as good as in float32? Two full runs choose a subset, and the new model runs only on that.
# It needs `pip install "lm-eval[hf]"`, downloads distilgpt2, and writes into the current folder.
set -euo pipefail

mkdir -p tasks
for number in $(seq 10 129); do
  printf '{"question": "%d, %d, %d,", "choices": ["%d", "%d", "%d"]}\n' \
    $((number - 3)) $((number - 2)) $((number - 1)) "$number" $((number + 1)) $((number - 1))
done >tasks/counting.jsonl
cat >tasks/counting.yaml <<'TASK'
task: counting
dataset_path: json
dataset_kwargs: {data_files: {test: tasks/counting.jsonl}}
test_split: test
output_type: multiple_choice
doc_to_text: question
doc_to_choice: choices
doc_to_target: 0
metric_list: [{metric: acc}, {metric: acc_norm}]
TASK

evaluate=(lm-eval --model hf --device cpu --batch_size 32 --tasks counting --include_path tasks --log_samples)
model=pretrained=distilbert/distilgpt2

# The probes: the model itself, and a copy that sees only the last four tokens. Real use wants a dozen or more.
"${evaluate[@]}" --model_args "$model,dtype=float32" --output_path probes/baseline
"${evaluate[@]}" --model_args "$model,dtype=float32,max_length=4" --output_path probes/short

rankcore select probes --metric acc --size 40 --output coreset.npz
rankcore export coreset.npz --for lm-eval --output samples.json
"${evaluate[@]}" --model_args "$model,dtype=bfloat16" --samples samples.json --output_path subset-runs

rankcore score coreset.npz probes subset-runs
rankcore compare coreset.npz probes/baseline subset-runs --margin 0.2
