# With a ModelLink folder that is on the nodes already, in an image:
#   -e checkout=/data/ModelLink-1.0.RC2 -e image=NAME:TAG -e mounts=/data -e environment=py38_torch210
# Arguments after -- go to pretrain_gpt.py.
description: Pretrain Llama 2 7B with ModelLink. Needs Ascend NPUs.
launcher: torchrun
sync: .
conda: "{{ environment }}"
container: {image: "{{ image }}", mounts: [~/clusterctl, "{{ mounted }}"], user: "{{ image_user }}"}
source: ["{{ cann }}/set_env.sh"]
network: hccl

vars:
  # Where it runs.
  environment: modellink-llama2         # Made by: clusterctl bootstrap -e clusterctl_jobs=modellink-llama2
  image: ""                             # With an image, `environment` names a conda environment inside it.
  image_user: root                      # Ascend's images keep conda and MindSpeed in /root. Or login.
  mounts: ""                            # Folders that the image sees besides ~/clusterctl: /data,/scratch
  cann: /usr/local/Ascend/ascend-toolkit

  tp: 1
  pp: 2
  mbs: 1
  gbs: "{{ 32 * world_size }}"
  steps: 500
  save_every: 300
  lr: 1.25e-6
  min_lr: 1.25e-7
  checkpoint_dir: "{{ workdir }}/checkpoints"
  load: ""                              # A checkpoint on every node, to go on from.
  weights_only: false                   # Leave out its optimizer and random state, which a converted one lacks.

  # The first node fetches whichever of these three it lacks, and sends it to the others.
  checkout: "{{ home }}/clusterctl/data/modellink-llama2/ModelLink-1.0.RC2"
  tokenizer: "{{ checkout }}/model_from_hf/llama-2-7b-hf"
  tokenized: "{{ checkout }}/dataset/llama-2-7b-hf/{{ data_id }}_text_document"    # A .bin and an .idx, without the ending.

  # What they are made from.
  modellink_repo: https://gitee.com/ascend/MindSpeed-LLM.git    # ModelLink's present name.
  modellink_revision: 1.0.RC2
  megatron_repo: https://github.com/NVIDIA/Megatron-LM.git
  megatron_revision: core_r0.6.0
  mindspeed_repo: https://gitee.com/ascend/MindSpeed.git
  mindspeed_revision: 2b0edd2
  hub: https://huggingface.co
  tokenizer_repo: daryl149/llama-2-7b-hf
  corpus: "{{ alpaca }}"                # DATASET:FILE, or a path on the first node.

  alpaca: tatsu-lab/alpaca:data/train-00000-of-00001-a09b74b3ef9c3b56.parquet
  data_id: "{{ 'alpaca' if corpus == alpaca else (corpus | string | hash)[:8] }}"
  mounted: "{{ (mounts | string).split(',') | select | list }}"
  sizes: "{{ [tp, pp, mbs, gbs, steps, save_every] }}"
  replicas: "{{ world_size // (tp * pp) }}"

require:
  - that: "{{ accelerator == 'ascend' }}"
    else: "ModelLink needs Ascend NPUs, and {{ node }} has none."
  - that: "{{ even_nodes }}"
    else: ModelLink needs the same number of ranks on every node. Choose such nodes with --limit, or even out their slots.
  - that: "{{ sizes | reject('integer') | list == [] and sizes | min > 0 }}"
    else: tp, pp, mbs, gbs, steps and save_every must be whole numbers above 0.
  - that: "{{ world_size % (tp * pp) == 0 }}"
    else: "tp={{ tp }} times pp={{ pp }} does not divide the {{ world_size }} ranks. Set -e tp=N and -e pp=N."
  - that: "{{ 32 % tp == 0 }}"
    else: "tp={{ tp }} does not divide the model's 32 attention heads."
  - that: "{{ 32 % pp == 0 }}"
    else: "pp={{ pp }} does not divide the model's 32 layers."
  - that: "{{ gbs % (mbs * replicas) == 0 }}"
    else: "gbs={{ gbs }} is not a multiple of mbs={{ mbs }} times {{ replicas }} data-parallel replicas."
  - that: "{{ weights_only | string | lower in ['true', 'false'] }}"
    else: "weights_only is '{{ weights_only }}'. Choose true or false."
  - that: "{{ min_lr <= lr }}"
    else: "min_lr={{ min_lr }} is more than lr={{ lr }}."
  - that: "{{ [checkout, tokenizer, tokenized, checkpoint_dir, load or '/'] | map('string') | reject('match', '/') | list == [] }}"
    else: checkout, tokenizer, tokenized, checkpoint_dir and load must be absolute paths.
  - that: "{{ not image or checkpoint_dir is match('(' ~ ([home ~ '/clusterctl', workdir] + mounted) | join('|') ~ ')(/|$|(?<=/))') }}"
    else: "The checkpoints in {{ checkpoint_dir }} would vanish with the container. Add that folder with -e mounts=FOLDER."

env:
  CUDA_DEVICE_MAX_CONNECTIONS: 1
  HCCL_CONNECT_TIMEOUT: 1200
  MULTI_STREAM_MEMORY_REUSE: 1
  NPU_ASD_ENABLE: 0
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:True

before:
  # Where it is missing, Megatron silently starts from random weights.
  - name: Check that every node has the checkpoint to load
    when: "{{ load != '' }}"
    run: [ls, "{{ load }}/latest_checkpointed_iteration.txt"]
  - name: Fetch ModelLink
    where: first
    run:
      - fetch_modellink.py
      - --into={{ checkout }}
      - --modellink={{ modellink_repo }}#{{ modellink_revision }}
      - --megatron={{ megatron_repo }}#{{ megatron_revision }}
      - --mindspeed={{ mindspeed_repo }}#{{ mindspeed_revision }}
    share: ["{{ checkout }}"]
  # After the first node, so that nodes which share its folder find nothing to do.
  - name: Build the data set helpers
    run: [make, --silent, -C, "{{ checkout }}/megatron/core/datasets"]
  - name: Prepare the data
    where: first
    run:
      - prepare_corpus.py
      - --checkout={{ checkout }}
      - --tokenizer={{ tokenizer }}
      - --tokenized={{ tokenized }}
      - --hub={{ hub }}
      - --tokenizer-repo={{ tokenizer_repo }}
      - --corpus={{ corpus }}
    share: ["{{ tokenizer }}/tokenizer.model", "{{ tokenized }}.bin", "{{ tokenized }}.idx"]

command:
  - "{{ checkout }}/pretrain_gpt.py"
  - --tensor-model-parallel-size={{ tp }}
  - --pipeline-model-parallel-size={{ pp }}
  - --sequence-parallel
  - --use-distributed-optimizer
  - --overlap-grad-reduce
  - --distributed-backend=nccl          # torch_npu turns this into HCCL.
  # Llama 2 7B.
  - --num-layers=32
  - --hidden-size=4096
  - --ffn-hidden-size=11008
  - --num-attention-heads=32
  - --seq-length=4096
  - --max-position-embeddings=4096
  - --position-embedding-type=rope
  - --normalization=RMSNorm
  - --swiglu
  - --disable-bias-linear
  - --untie-embeddings-and-output-weights
  - --make-vocab-size-divisible-by=1
  - --attention-dropout=0.0
  - --hidden-dropout=0.0
  - --init-method-std=0.01
  # Kernels and precision.
  - --bf16
  - --initial-loss-scale=65536
  - --attention-softmax-in-fp32
  - --use-flash-attn
  - --use-fused-rmsnorm
  - --use-fused-rotary-pos-emb
  - --use-fused-swiglu
  - --no-gradient-accumulation-fusion
  - --no-masked-softmax-fusion
  # Training.
  - --micro-batch-size={{ mbs }}
  - --global-batch-size={{ gbs }}
  - --train-iters={{ steps }}
  - --lr={{ lr }}
  - --min-lr={{ min_lr }}
  - --lr-decay-style=cosine
  - --lr-warmup-fraction=0.01
  - --adam-beta1=0.9
  - --adam-beta2=0.95
  - --weight-decay=1e-1
  - --clip-grad=1.0
  # Data.
  - --tokenizer-type=Llama2Tokenizer
  - --tokenizer-model={{ tokenizer }}/tokenizer.model
  - --data-path={{ tokenized }}
  - --split=100,0,0
  # Each node builds its own sample indices, which is right with shared storage too.
  - --data-cache-path={{ workdir }}/index-cache/{{ node_rank }}
  - "{{ ['--no-shared-storage'] if nnodes > 1 else [] }}"
  # Output.
  - --save={{ checkpoint_dir }}
  - --save-interval={{ save_every }}
  - "{{ ['--load=' ~ load] if load else [] }}"
  - "{{ ['--no-load-optim', '--no-load-rng'] if weights_only | string | lower == 'true' else [] }}"
  - --log-interval=1
  - --log-throughput
  - --eval-interval=10000
  - --eval-iters=0
