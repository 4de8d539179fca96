# A GPT trained from scratch on DeepSpeed ZeRO-2. The defaults suit a first try on any hardware, CPUs too.
# For the size of GPT-2: -e layers=12 -e width=768 -e heads=12 -e context=1024 -e lr=6e-4 -e data=/data/corpus.jsonl
launcher: deepspeed
sync: .
vars:
  steps: 200
  layers: 2
  width: 64
  heads: 4
  context: 64                   # Tokens in a sequence. A token is a byte.
  batch: 16                     # Sequences on each rank in a step.
  lr: 3e-3
  data: ""                      # A text or JSONL file on every node. Default: sentences that the trainer makes up.
  text_key: text                # Where each JSONL record has its text.
  checkpoint_dir: checkpoints   # The run resumes from the newest checkpoint that it finds there.
  save_every: 100
  log_every: 10
  seed: 0
command:
  - train.py
  - --steps={{ steps }}
  - --layers={{ layers }}
  - --width={{ width }}
  - --heads={{ heads }}
  - --context={{ context }}
  - --batch={{ batch }}
  - --lr={{ lr }}
  - --data={{ data }}
  - --text-key={{ text_key }}
  - --checkpoint-dir={{ checkpoint_dir }}
  - --save-every={{ save_every }}
  - --log-every={{ log_every }}
  - --seed={{ seed }}
