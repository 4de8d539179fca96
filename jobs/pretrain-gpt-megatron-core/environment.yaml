# Nothing is compiled: without Transformer Engine and Apex, Megatron-Core uses torch's own layers and optimizer.
packages:
  - torch==2.13.0
  - megatron-core==0.16.1
  - numpy
  - psutil          # Megatron-Core needs it to save, and does not ask for it.
