# conda, because LLaMA-Factory needs a newer Python than many systems have. Nothing is compiled on GPUs.
kind: conda
python: "3.11"
conda_packages: [s5cmd]
packages:
  - llamafactory==0.9.5
  - deepspeed==0.20.3
  # Under torch 2.9, LLaMA-Factory refuses a model that has a Conv3d. From 2.11 on, PyPI's torch needs driver 580.
  - torch==2.10.0
  - torchaudio==2.10.0
  - torchvision==0.25.0
  - transformers==4.57.6
