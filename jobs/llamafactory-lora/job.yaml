# With your own data, and the adapter sent to a bucket:
#   -e data=s3://bucket/train -e dataset=identity,chats -e upload=s3://bucket/adapters/first
# Arguments after -- override LLaMA-Factory's settings: -- lora_rank=16 max_steps=100
description: Fine-tune a language model with LLaMA-Factory, with LoRA on DeepSpeed ZeRO-3.
launcher: llamafactory
sync: .
conda: "{{ environment }}"
network: "{{ network }}"
secrets: "{{ (secrets | string).replace(',', ' ').split() }}"

vars:
  environment: llamafactory-lora        # Made by: clusterctl bootstrap -e clusterctl_jobs=llamafactory-lora
  network: ""                           # ethernet, infiniband or efa. Default: NCCL chooses.
  secrets: ""                           # Variables to take from your environment: HF_TOKEN,AWS_ACCESS_KEY_ID,...

  model: unsloth/llama-3-8b-Instruct    # A name on Hugging Face, or a folder on every node.
  template: llama3                      # LLaMA-Factory's name for the model's chat format.

  data: ""                              # s3://BUCKET/PREFIX, or a folder on the first node. Default: a few examples.
  dataset: "{{ '' if data else 'example' }}"    # Its files without their endings, or names from its dataset_info.json.
  upload: ""                            # s3://BUCKET/PREFIX, or a folder on the first node. Default: ./outputs here.
  s3_endpoint: ""                       # For a store other than Amazon's.

  precision: "{{ 'fp32' if accelerator == 'cpu' else 'fp16' }}"     # Or bf16.
  lora_target: q_proj,v_proj
  cutoff_len: 2048
  max_samples: 0                        # Of each data set. 0: all of them.
  val_size: 0.1
  epochs: 3
  micro_batch: 1
  accumulation: 2
  lr: 1e-4
  warmup_steps: 10                      # 0: a tenth of all steps.
  log_every: 10
  save_every: 500
  eval_every: 500
  workers: 16                           # Processes that tokenize.

  # Worked out from the above.
  sizes: "{{ [cutoff_len, micro_batch, accumulation, log_every, save_every, eval_every, workers] }}"
  schedule: "{{ (['=cosine'] + arguments | select('match', 'lr_scheduler_type=') | list)[-1].partition('=')[2] }}"
  data_in_s3: "{{ data | string is match('s3://') }}"
  data_folder: "{{ workdir ~ '/data' if data_in_s3 else data or 'example' }}"
  s3_sync: "{{ ['s5cmd'] + (['--endpoint-url=' ~ s3_endpoint] if s3_endpoint else []) + ['sync'] }}"

require:
  - that: "{{ precision in ['fp16', 'bf16', 'fp32'] }}"
    else: "precision={{ precision }} is not fp16, bf16 or fp32."
  - that: "{{ precision == 'fp32' or accelerator != 'cpu' }}"
    else: "{{ precision }} cannot train on CPUs, and {{ node }} has no accelerator. Set -e precision=fp32."
  - that: "{{ sizes | reject('integer') | list == [] and sizes | min > 0 }}"
    else: cutoff_len, micro_batch, accumulation, log_every, save_every, eval_every and workers must be whole numbers above 0.
  - that: "{{ max_samples is integer and max_samples >= 0 }}"
    else: max_samples must be a whole number, or 0 for all.
  - that: "{{ [lr, epochs, val_size, warmup_steps] | reject('number') | list == [] }}"
    else: lr, epochs, val_size and warmup_steps must be numbers.
  - that: "{{ data | string is match('$|/|s3://.') and upload | string is match('$|/|s3://.') }}"
    else: data and upload must each be s3://BUCKET/PREFIX or an absolute path on the first node. 'clusterctl push' sends a folder there.
  - that: "{{ schedule in ['cosine', 'linear', 'constant_with_warmup'] }}"
    else: "DeepSpeed has no schedule like lr_scheduler_type={{ schedule }}. Choose cosine, linear or constant_with_warmup."
  - that: "{{ dataset != '' }}"
    else: "Say which files of {{ data }} to train on, without their endings: -e dataset=NAME,NAME"

env:
  NCCL_DEBUG: INFO

files:
  lora.yaml: lora.yaml.j2
  zero3.json: zero3.json.j2

before:
  - name: Sync the data
    when: "{{ data_in_s3 }}"
    where: filesystem
    run: ["{{ s3_sync }}", "{{ (data | string).rstrip('/*') }}/*", "{{ data_folder }}/"]
  - name: Share the data
    when: "{{ data != '' and not data_in_s3 }}"
    where: first
    run: [register_data.py, "--folder={{ data_folder }}", "--names={{ dataset }}"]
    share: ["{{ data_folder }}"]
  - name: Register the data
    where: filesystem
    run: [register_data.py, "--folder={{ data_folder }}", "--names={{ dataset }}", --index=dataset_info.json]

command: [train, lora.yaml]

outputs:
  paths: [adapter]
  upload: >-
    {{ [] if not upload
       else s3_sync + [output ~ '/', upload.rstrip('/') ~ '/'] if upload.startswith('s3://')
       else ['copy_adapter.py', output, upload] }}
