# Megatron-DeepSpeed on NVIDIA's PyTorch image, which brings CUDA, NCCL, apex and Transformer Engine.
ARG BASE_IMAGE=nvcr.io/nvidia/pytorch:24.03-py3
FROM ${BASE_IMAGE}

# NVIDIA's image has an OpenMPI that is built for InfiniBand, and a second one would get in its way.
# Every container makes host keys of its own.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-remove --no-install-recommends \
      g++ git make openssh-server pdsh xz-utils $(command -v mpirun >/dev/null || echo openmpi-bin libopenmpi-dev) \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*

# Releases from the time of the base image and the commit. Later ones need a newer torch, or a numpy that breaks this one.
ARG PACKAGES="deepspeed==0.14.4 transformers==4.40.2 nltk protobuf==3.20.1 numpy<2 pybind11<3 sentencepiece"
# For a mirror, or "--no-index --find-links URL".
ARG PIP_ARGS=""
RUN python3 -m pip install --no-cache-dir $PIP_ARGS $PACKAGES

# Megatron compiles its CUDA kernels into its own folder when a run starts, as whoever the container runs as.
ARG MEGATRON_REPO=https://github.com/deepspeedai/Megatron-DeepSpeed.git
ARG MEGATRON_COMMIT=3c5f47563f697702c1e305fa01b7563f54b747fc
RUN git clone --no-checkout -- "$MEGATRON_REPO" /opt/Megatron-DeepSpeed \
 && cd /opt/Megatron-DeepSpeed \
 && git checkout --detach "$MEGATRON_COMMIT" \
 && make -C megatron/data \
 && install -d -m 1777 megatron/fused_kernels/build \
 && git config --system --add safe.directory /opt/Megatron-DeepSpeed

ENV PYTHONPATH=/opt/Megatron-DeepSpeed${PYTHONPATH:+:$PYTHONPATH} PDSH_RCMD_TYPE=ssh
