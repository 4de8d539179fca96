# Measures training speed on random tokens, so it needs no data and no weights. The batches suit 8 GPUs of 80 GB a node.
# Arguments after -- go to benchmark.py.
description: ColossalAI's LLaMA benchmark, with Gemini or 3D parallelism. Needs NVIDIA GPUs.
launcher: colossalai
conda: "{{ environment }}"
network: "{{ network }}"

vars:
  environment: colossalai-llama         # Made by: clusterctl bootstrap -e clusterctl_jobs=colossalai-llama
  checkout: "{{ home }}/clusterctl/src/colossalai-llama/ColossalAI"
  network: ""                           # ethernet, infiniband or efa. Default: NCCL chooses.

  variant: gemini
  variants:
    gemini:   {plugin: gemini, batch: 6,   context: 4096,  tp: 1, pp: 1, sp: 1, zero: 0, threads: 64}
    tensor:   {plugin: 3d,     batch: 16,  context: 4096,  tp: 4, pp: 1, sp: 1, zero: 2, threads: 8}
    pipeline: {plugin: 3d,     batch: 128, context: 4096,  tp: 1, pp: 2, sp: 1, zero: 1, threads: 8}
    sequence: {plugin: 3d,     batch: 64,  context: 32768, tp: 1, pp: 2, sp: 2, zero: 1, threads: 8}
  chosen: "{{ variants[variant] | default(variants.gemini) }}"

  # Each of these overrides the variant.
  plugin: "{{ chosen.plugin }}"
  batch: "{{ chosen.batch }}"           # Sequences in a step, for each data-parallel replica.
  context: "{{ chosen.context }}"
  tp: "{{ chosen.tp }}"
  pp: "{{ chosen.pp }}"                 # This and the next two are for the plugin 3d.
  sp: "{{ chosen.sp }}"
  zero: "{{ chosen.zero }}"
  threads: "{{ chosen.threads }}"

  model: 7b                             # 100m, 5b, 7b, 13b or 70b; or a Hugging Face configuration.
  steps: 10
  shard_param_frac: 0                   # For the plugin gemini: 0 is like ZeRO-2, and 1 like ZeRO-3.

  sizes: "{{ [batch, context, tp, pp, sp, steps] }}"
  heads: "{{ {'100m': 32, '5b': 32, '7b': 32, '13b': 40, '70b': 64}[model] | default(0) }}"

require:
  - that: "{{ variant in variants }}"
    else: "There is no variant '{{ variant }}'. There are {{ variants | join(', ') }}."
  - that: "{{ accelerator == 'nvidia' }}"
    else: "The benchmark needs NVIDIA GPUs for flash-attn, and {{ node }} has none."
  - that: "{{ sizes | reject('integer') | list == [] and sizes | min > 0 }}"
    else: batch, context, tp, pp, sp and steps must be whole numbers above 0.
  - that: "{{ plugin in ['gemini', 'gemini_auto', 'fsdp', 'fsdp_cpu', '3d'] }}"
    else: "plugin={{ plugin }} is not gemini, gemini_auto, fsdp, fsdp_cpu or 3d."
  - that: "{{ plugin == '3d' or [pp, sp, zero] == [1, 1, 0] }}"
    else: "plugin={{ plugin }} would ignore pp, sp and zero. Set -e plugin=3d."
  - that: "{{ tp == 1 or plugin not in ['fsdp', 'fsdp_cpu'] }}"
    else: "plugin={{ plugin }} would ignore tp. Set -e plugin=3d."
  - that: "{{ world_size % (tp * pp * sp) == 0 }}"
    else: "tp={{ tp }} times pp={{ pp }} times sp={{ sp }} does not divide the {{ world_size }} ranks. Set them with -e."
  - that: "{{ heads % (tp * sp) == 0 }}"
    else: "tp={{ tp }} times sp={{ sp }} does not divide the model's {{ heads }} attention heads."
  - that: "{{ context % sp == 0 }}"
    else: "sp={{ sp }} does not divide context={{ context }}."
  - that: "{{ zero in ([0, 1, 2] if pp == 1 else [0, 1]) }}"
    else: "zero={{ zero }} cannot be used with pp={{ pp }}. The stages are 0 to 2, and a pipeline allows only 0 and 1."
  - that: "{{ batch >= pp }}"
    else: "batch={{ batch }} cannot fill a pipeline of pp={{ pp }} stages."
  - that: "{{ steps > 2 }}"
    else: "steps={{ steps }} would measure nothing, since the first 2 only warm up."

env:
  OMP_NUM_THREADS: "{{ threads }}"

before:
  - name: Check that torch knows these GPUs
    run:
      - sh
      - -c
      - |
        nvidia-smi --query-gpu=compute_cap --format=csv,noheader | grep -q '^[0-9][0-9][.]' || exit 0
        cuda=$(python3 -c 'import torch; print(torch.version.cuda)' | tail -n 1)
        case $cuda in 1[01].* | 12.[0-7])
          echo "Blackwell GPUs need CUDA 12.8 or later, and this torch has CUDA $cuda. Name a newer one with -e environment=NAME." >&2
          exit 1
        esac

command:
  - "{{ checkout }}/examples/language/llama/benchmark.py"
  - --config={{ model }}
  - --plugin={{ plugin }}
  - --batch_size={{ batch }}
  - --max_length={{ context }}
  - --num_steps={{ steps }}
  - --grad_checkpoint
  - --xformers                          # Which means flash attention.
  - --tp={{ tp }}
  - "{{ ['--pp', pp, '--sp', sp, '--sp_mode', 'all_to_all', '--zero', zero] if plugin == '3d' else [] }}"
  - "{{ ['--shard_param_frac', shard_param_frac] if plugin == 'gemini' else [] }}"
