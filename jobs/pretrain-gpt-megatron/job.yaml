# The default model is tiny, and only proves the cluster. For the size of GPT-2:
#   -e layers=12 -e width=768 -e heads=12 -e context=1024 -e tp=1 -e micro_batch=8 -e lr=6e-4 -e min_lr=6e-5
#   -e train_samples=5000000 -e warmup_samples=50000 -e save_every=1000
# Arguments after -- go to pretrain_gpt.py.
description: Pretrain a GPT with Megatron-DeepSpeed, with tensor and pipeline parallelism. Needs GPUs.
launcher: deepspeed
sync: .
conda: "{{ '' if image else environment }}"
container: {image: "{{ image }}", mounts: [~/clusterctl, "{{ mounted }}"]}
network: "{{ network }}"

vars:
  # Where it runs.
  environment: pretrain-gpt-megatron    # Made by: clusterctl bootstrap -e clusterctl_jobs=pretrain-gpt-megatron
  image: ""                             # Instead of the environment. clusterctl:megatron is built in.
  mounts: ""                            # Folders that the image sees besides ~/clusterctl: /data,/scratch
  checkout: "{{ '/opt' if image else home ~ '/clusterctl/src/pretrain-gpt-megatron' }}/Megatron-DeepSpeed"
  network: ethernet                     # Or infiniband, or efa.

  # The model.
  layers: 2
  width: 8
  heads: 2
  context: 512
  precision: fp16                       # Or bf16, or fp32.

  # How it is spread. The ranks that tp and pp leave over are data-parallel replicas.
  tp: 2
  pp: 1
  zero: 1
  micro_batch: 1
  accumulation: 16
  global_batch: "{{ micro_batch * accumulation * replicas }}"
  rampup_samples: 1_000                 # The batch grows to global_batch over this many samples. 0: it starts there.

  # Training.
  train_samples: 10_000
  lr: 1e-4
  min_lr: 1e-6
  warmup_samples: 5
  decay_samples: "{{ train_samples }}"
  weight_decay: 1e-1
  clip_grad: 1.0
  seed: 42
  exit_every: 0                         # Save and succeed at each multiple of this iteration. 0: train to the end.
  save_every: 50
  log_every: 10
  eval_every: 100
  eval_iters: 10

  # Data. Each of these three is a URL, or a file on the first node.
  corpus: https://huggingface.co/bigscience/misc-test-data/resolve/main/stas/oscar-1GB.jsonl.xz
  vocab: https://s3.amazonaws.com/models.huggingface.co/bert/gpt2-vocab.json
  merges: https://s3.amazonaws.com/models.huggingface.co/bert/gpt2-merges.txt
  text_key: text                        # Where each JSON line of the corpus has its text.
  tokenized: ""                         # Instead of a corpus: a .bin and an .idx on the first node, without the ending.
  workers: 8                            # Processes that tokenize.
  data_dir: "{{ home }}/clusterctl/data/pretrain-gpt-megatron"

  # A launch resumes from what it finds here. The default outlasts the run, and differs for each shape, data set and seed.
  checkpoint_dir: "{{ home }}/clusterctl/checkpoints/pretrain-gpt-megatron/{{ experiment }}"
  experiment: "{{ shape }}-tp{{ tp }}-pp{{ pp }}-dp{{ replicas }}-zero{{ zero }}-{{ precision }}-{{ data_id }}{{ '' if seed == 42 else '-seed' ~ seed }}"
  restarts: 0                           # How often the run goes on by itself, from its newest checkpoint, after a fault.
  spares: 0                             # Nodes that wait to take a lost one's place.

  # Worked out from the above.
  mounted: "{{ (mounts | string).split(',') | select | list }}"
  sizes: "{{ [tp, pp, layers, width, heads, context, micro_batch, accumulation] }}"
  shape: "gpt-{{ layers }}x{{ width }}x{{ heads }}x{{ context }}"
  replicas: "{{ world_size // (tp * pp) }}"
  least_batch: "{{ micro_batch * replicas }}"
  rampup_step: "{{ least_batch * (1 if global_batch % (2 * least_batch) else 2) }}"
  data_id: "{{ ([tokenized or corpus, text_key, vocab, merges] | to_json | hash)[:8] }}"
  prepared: "{{ data_dir }}/{{ data_id }}"
  data_prefix: "{{ tokenized or prepared ~ '/corpus' }}"

require:
  - that: "{{ accelerator in ['nvidia', 'amd'] }}"
    else: "Megatron-DeepSpeed needs GPUs, and {{ node }} has none. The job pretrain-gpt runs on any hardware."
  - that: "{{ even_nodes }}"
    else: Megatron-DeepSpeed needs the same number of ranks on every node. Choose such nodes with --limit, or even out their slots.
  - that: "{{ sizes | reject('integer') | list == [] and sizes | min > 0 }}"
    else: "tp, pp, layers, width, heads, context, micro_batch and accumulation must be whole numbers above 0."
  - that: "{{ [lr, min_lr, weight_decay, clip_grad, train_samples, rampup_samples, warmup_samples, decay_samples] | reject('number') | list == [] }}"
    else: lr, min_lr, weight_decay, clip_grad and the counts of samples must be numbers.
  - that: "{{ world_size % (tp * pp) == 0 }}"
    else: "tp={{ tp }} times pp={{ pp }} does not divide the {{ world_size }} ranks. Set -e tp=N and -e pp=N."
  - that: "{{ procs_per_node % tp == 0 or tp % procs_per_node == 0 }}"
    else: "tp={{ tp }} neither divides a node's {{ procs_per_node }} ranks nor takes whole nodes. Set -e tp=N."
  - that: "{{ heads % tp == 0 }}"
    else: "tp={{ tp }} does not divide heads={{ heads }}."
  - that: "{{ width % heads == 0 }}"
    else: "heads={{ heads }} does not divide width={{ width }}."
  - that: "{{ layers % pp == 0 }}"
    else: "pp={{ pp }} does not divide layers={{ layers }}."
  - that: "{{ global_batch is integer and global_batch > 0 and global_batch % least_batch == 0 }}"
    else: "global_batch={{ global_batch }} is not a multiple of micro_batch={{ micro_batch }} times {{ replicas }} data-parallel replicas."
  - that: "{{ train_samples >= rampup_samples + global_batch }}"
    else: "train_samples={{ train_samples }} leaves no whole batch of {{ global_batch }} after rampup_samples={{ rampup_samples }}."
  - that: "{{ warmup_samples < decay_samples }}"
    else: "decay_samples={{ decay_samples }} counts from the start, so it must be more than warmup_samples={{ warmup_samples }}."
  - that: "{{ min_lr <= lr }}"
    else: "min_lr={{ min_lr }} is more than lr={{ lr }}."
  - that: "{{ zero in ([0, 1, 2, 3] if pp == 1 else [0, 1]) }}"
    else: "zero={{ zero }} cannot be used with pp={{ pp }}. The stages are 0 to 3, and a pipeline allows only 0 and 1."
  - that: "{{ precision in ['fp16', 'bf16', 'fp32'] }}"
    else: "precision={{ precision }} is not fp16, bf16 or fp32."
  - that: "{{ [checkout, data_dir, data_prefix, checkpoint_dir] | map('string') | reject('match', '/') | list == [] }}"
    else: checkout, data_dir, tokenized and checkpoint_dir must be absolute paths.
  - that: "{{ not image or checkpoint_dir is match('(' ~ ([home ~ '/clusterctl', workdir] + mounted) | join('|') ~ ')(/|$|(?<=/))') }}"
    else: "The checkpoints in {{ checkpoint_dir }} would vanish with the container. Add that folder with -e mounts=FOLDER."

env:
  MAX_JOBS: 8
  NCCL_DEBUG: info
  # Megatron builds its sample indices and writes its checkpoint tracker on rank 0 alone, for shared storage. This, its
  # only switch for doing so on each node, was made for Azure ML. Any value will do.
  AZUREML_EXPERIMENT_ID: none

files:
  ds_config.json: ds_config.json.j2

before:
  - name: Check that torch knows these GPUs
    when: "{{ accelerator == 'nvidia' }}"
    run:
      - sh
      - -c
      - |
        nvidia-smi --query-gpu=compute_cap --format=csv,noheader | grep -q '^[0-9][0-9][.]' || exit 0
        cuda=$(python3 -c 'import torch; print(torch.version.cuda)' | tail -n 1)
        case $cuda in 1[01].* | 12.[0-7])
          echo "Blackwell GPUs need CUDA 12.8 or later, and this torch has CUDA $cuda. Name a newer one with -e environment=NAME or -e image=NAME." >&2
          exit 1
        esac
  - name: Build the data set helpers
    run: [build_helpers.py, "--checkout={{ checkout }}"]
  - name: Prepare the data
    where: first
    run:
      - prepare_data.py
      - --checkout={{ checkout }}
      - --into={{ prepared }}
      - --vocab={{ vocab }}
      - --merges={{ merges }}
      - "{{ '--tokenized=' ~ tokenized if tokenized else '--corpus=' ~ corpus }}"
      - --text-key={{ text_key }}
      - --workers={{ workers }}
    share: "{{ [prepared] + ([tokenized ~ '.bin', tokenized ~ '.idx'] if tokenized else []) }}"
  - name: Bring the newest checkpoint to every node
    run: [share_checkpoint.py, "--folder={{ checkpoint_dir }}", "--nodes={{ nnodes }}", "--node-rank={{ node_rank }}"]

# Not `restore: own`, since DeepSpeed resumes only where it finds every rank's files.
checkpoints: "{{ checkpoint_dir }}"
restarts: "{{ restarts }}"
spares: "{{ spares }}"

command:
  - "{{ checkout }}/pretrain_gpt.py"
  - --tensor-model-parallel-size={{ tp }}
  - --pipeline-model-parallel-size={{ pp }}
  - --distributed-backend=nccl
  - --num-layers={{ layers }}
  - --hidden-size={{ width }}
  - --num-attention-heads={{ heads }}
  - --seq-length={{ context }}
  - --max-position-embeddings={{ context }}
  - "{{ [] if precision == 'fp32' else ['--' ~ precision] }}"
  - --micro-batch-size={{ micro_batch }}
  - --global-batch-size={{ global_batch }}
  - "{{ ['--rampup-batch-size', rampup_step, rampup_step, rampup_samples] if rampup_samples and global_batch > rampup_step else [] }}"
  - --train-samples={{ train_samples }}
  - --optimizer=adam
  - --adam-beta1=0.9
  - --adam-beta2=0.95
  - --adam-eps=1e-8
  - --lr={{ lr }}
  - --min-lr={{ min_lr }}
  - --lr-decay-style=cosine
  - --lr-warmup-samples={{ warmup_samples }}
  - --lr-decay-samples={{ decay_samples }}
  - --clip-grad={{ clip_grad }}
  - --weight-decay={{ weight_decay }}
  - --seed={{ seed }}
  - --vocab-file={{ prepared }}/vocab.json
  - --merge-file={{ prepared }}/merges.txt
  - --data-path={{ data_prefix }}
  - --data-cache-path={{ workdir }}/index-cache/{{ node_rank }}     # One for each node, even on shared storage.
  - --save={{ checkpoint_dir }}
  - --load={{ checkpoint_dir }}
  - --save-interval={{ save_every }}
  - --exit-interval={{ exit_every }}
  - --log-interval={{ log_every }}
  - --eval-interval={{ eval_every }}
  - --eval-iters={{ eval_iters }}
  - --tensorboard-dir=tensorboard
  - --tensorboard-queue-size=5
  - --log-timers-to-tensorboard
  - --log-batch-size-to-tensorboard
  - --log-validation-ppl-to-tensorboard
  - --checkpoint-activations
  - --partition-activations
  - --deepspeed-activation-checkpointing
  - --deepspeed
  - --deepspeed_config=ds_config.json
  - --zero-stage={{ zero }}
  - "{{ ['--no-pipeline-parallel'] if zero > 1 else [] }}"          # DeepSpeed's pipeline engine stops at stage 1.
