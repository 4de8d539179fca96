# The defaults suit a first try on any hardware, CPUs too.
# For the size of GPT-2: -e layers=12 -e width=768 -e heads=12 -e context=1024 -e lr=6e-4 -e data=/data/corpus.jsonl
description: Pre-train a small GPT with Megatron-Core's tensor and pipeline parallelism, on GPUs or CPUs.
launcher: torchrun
sync: ../pretrain-gpt           # For a copy with its code beside it: clusterctl init --job pretrain-gpt-megatron-core
venv: "{{ environment }}"
vars:
  environment: pretrain-gpt-megatron-core       # Made by: clusterctl bootstrap -e clusterctl_jobs=pretrain-gpt-megatron-core
  tensor_parallel: 1            # Ranks that split each layer. Keep them within a node.
  pipeline_parallel: 1          # Stages that split the stack of layers.
  steps: 200
  layers: 2
  width: 64
  heads: 4
  context: 64                   # Tokens in a sequence. A token is a byte.
  batch: 16                     # Sequences that a replica takes in one pass.
  global_batch: 0               # Sequences in a step, on any number of ranks. 0: one pass on each replica.
  lr: 3e-3
  precision: auto               # fp32, bf16 or fp16. auto: bf16 on GPUs that have it, else fp32.
  use_cpu: false                # Train on CPUs even where the node has GPUs.
  data: ""                      # A text or JSONL file on every node, plain or compressed. Default: sentences that the trainer makes up.
  text_key: text                # Where each JSONL record has its text.
  checkpoint_dir: checkpoints   # The run resumes from the newest checkpoint that it finds there.
  save_every: 100
  log_every: 10
  seed: 0
  restarts: 0                   # How often the run goes on by itself, from its newest checkpoint, after a fault.
  spares: 0                     # Nodes that wait to take a lost one's place.
  replicas: "{{ world_size // (tensor_parallel * pipeline_parallel) }}"     # Worked out: data-parallel copies of the model.
env:
  CLUSTERCTL_USE_CPU: "{{ use_cpu }}"
  CUDA_DEVICE_MAX_CONNECTIONS: 1                # Megatron asks for it, to overlap communication with computation.
  # Every rank would say a dozen times that it does without these.
  PYTHONWARNINGS: ignore:Transformer Engine and Apex are not installed,ignore:Apex is not installed
checkpoints:
  path: "{{ checkpoint_dir }}"
  restore: own                  # The ranks pass each other the rest.
restarts: "{{ restarts }}"
spares: "{{ spares }}"
require:
  - that: "{{ [steps, layers, width, heads, context, batch, save_every, log_every] | select('integer') | select('>', 0) | list | length == 8 }}"
    else: steps, layers, width, heads, context, batch, save_every and log_every must be whole numbers above 0.
  - that: "{{ lr is number and lr >= 0 and seed is integer and seed >= 0 }}"
    else: "lr must be a number and seed a whole number, neither below 0. They are '{{ lr }}' and '{{ seed }}'."
  - that: "{{ width % heads == 0 }}"
    else: "width ({{ width }}) must be a multiple of heads ({{ heads }})."
  - that: "{{ [tensor_parallel, pipeline_parallel] | select('integer') | select('>', 0) | list | length == 2 }}"
    else: tensor_parallel and pipeline_parallel must be whole numbers above 0.
  - that: "{{ replicas * tensor_parallel * pipeline_parallel == world_size }}"
    else: "The number of ranks ({{ world_size }}) must be a multiple of tensor_parallel ({{ tensor_parallel }}) times pipeline_parallel ({{ pipeline_parallel }})."
  - that: "{{ heads % tensor_parallel == 0 and 256 % tensor_parallel == 0 }}"
    else: "tensor_parallel ({{ tensor_parallel }}) must divide both heads ({{ heads }}) and the vocabulary of 256 bytes."
  - that: "{{ layers % pipeline_parallel == 0 }}"
    else: "layers ({{ layers }}) must be a multiple of pipeline_parallel ({{ pipeline_parallel }})."
  - that: "{{ global_batch is integer and global_batch >= 0 and global_batch % replicas == 0 }}"
    else: "global_batch ({{ global_batch }}) must be a multiple of the number of replicas ({{ replicas }})."
  - that: "{{ global_batch < batch * replicas or global_batch % (batch * replicas) == 0 }}"
    else: "A replica's share of global_batch is {{ global_batch // replicas }}, which batch ({{ batch }}) does not divide."
  - that: "{{ precision in ['auto', 'fp32', 'bf16', 'fp16'] }}"
    else: "precision is '{{ precision }}'. Choose auto, fp32, bf16 or fp16."
  - that: "{{ use_cpu | string | lower in ['true', 'false'] }}"
    else: "use_cpu is '{{ use_cpu }}'. Choose true or false."
  - that: "{{ use_cpu | string | lower == 'true' or accelerator != 'ascend' }}"
    else: "This trainer cannot use the NPUs of {{ node }}. To train on its CPUs, set -e use_cpu=true."
  - that: "{{ precision != 'fp16' or accelerator in ['nvidia', 'amd'] }}"
    else: "fp16 needs GPUs, and {{ node }} has none. Set -e precision=bf16, or leave it at auto."
command:
  - megatron_core.py
  - --tensor-parallel={{ tensor_parallel }}
  - --pipeline-parallel={{ pipeline_parallel }}
  - --steps={{ steps }}
  - --layers={{ layers }}
  - --width={{ width }}
  - --heads={{ heads }}
  - --context={{ context }}
  - --batch={{ batch }}
  - --global-batch={{ global_batch }}
  - --lr={{ lr }}
  - --precision={{ precision }}
  - --data={{ data }}
  - --text-key={{ text_key }}
  - --checkpoint-dir={{ checkpoint_dir }}
  - --save-every={{ save_every }}
  - --log-every={{ log_every }}
  - --seed={{ seed }}
