# For CANN 8.0.RC2, which must be on the nodes. The job fetches ModelLink, Megatron and MindSpeed itself.
kind: conda
system_packages: {Debian: [g++, git, make, patch], RedHat: [gcc-c++, git, make, patch]}
python: "3.8"
source: [/usr/local/Ascend/ascend-toolkit/set_env.sh]
# torch-npu goes with the CPU build of torch. On x86, PyPI has only the CUDA build.
pip_args: [--extra-index-url, https://download.pytorch.org/whl/cpu]
packages:
  - torch==2.1.0+cpu; platform_machine == "x86_64"
  - torch==2.1.0; platform_machine != "x86_64"
  - torch-npu==2.1.0.post6
  - torchvision==0.16.0+cpu; platform_machine == "x86_64"
  - torchvision==0.16.0; platform_machine != "x86_64"
  - transformers==4.37.2
  - accelerate==1.0.1
  - datasets==3.1.0
  - peft==0.7.1
  - numpy==1.24.4
  - scipy==1.10.1
  - einops==0.8.0
  - pybind11==2.13.6
  - sentencepiece==0.2.0
  - tiktoken==0.7.0
  - attrs
  - decorator
  - ninja
  - protobuf
  - psutil
  - six
  - setuptools==65.7.0                  # The newest that Ascend's apex builds with.
  - wheel
checkouts:
  - repo: https://github.com/Ascend/apex
    commit: 6cdd5ea355e9990bd6e8762375d7e1be2cc56476
    submodules: false
    build:
      - [rm, -rf, apex]                 # build.sh clones NVIDIA's apex there, and fails if an earlier try has.
      - [bash, scripts/build.sh, --python=3.8]
      - [sh, -c, pip install --no-deps --force-reinstall apex/dist/apex-*.whl]
