# What failures look like. The first signature that fits is taken, so the specific ones stand before the general.
# docs/failures.md describes the keys.
format: 1
signatures:

# Faults of the node: another node can take over, if the node's own evidence agrees.

- name: gpu_ecc
  pattern: uncorrectable ECC error
  role: hardware
  fix: Reset the GPU, and look at `nvidia-smi -q -d ECC,ROW_REMAPPER` before using it again.
- name: nvlink
  pattern: uncorrectable NVLink error
  role: hardware
  fix: Reset the node's GPUs or reboot it, then check `nvidia-smi nvlink --errorcounters`.
- name: driver_mismatch
  pattern: Driver/library version mismatch
  role: hardware
  fix: The NVIDIA driver was upgraded while its old module stayed loaded. Reboot the node.
- name: fabric_manager
  pattern: ['\bError 802\b', system not yet initialized]
  role: hardware
  fix: Start nvidia-fabricmanager on the node, in the same version as the driver.
- name: gpu_busy
  pattern: 'CUDA-capable device.{0,12} busy or unavailable'
  role: hardware
  fix: Look in `nvidia-smi` for another process on a GPU in exclusive mode. If there is none, reset the GPU.
- name: no_gpu
  pattern: [No CUDA GPUs are available, no CUDA-capable device is detected]
  role: hardware
  fix: Check that `nvidia-smi` lists the node's GPUs, and that CUDA_VISIBLE_DEVICES does not hide them.
- name: no_driver
  pattern: Found no NVIDIA driver
  role: hardware
  fix: Install the driver with `clusterctl bootstrap`, or load its module. A container must be given the GPUs.
- name: driver_combination
  pattern: ['\bError 803\b', unsupported display driver / cuda driver combination]
  role: hardware
  fix: >-
    The libcuda that was loaded does not fit the driver's module. Reboot the node if its driver was upgraded,
    and otherwise take any cuda/compat folder off LD_LIBRARY_PATH.
# Not a root, as a rank also gets this when the peer whose memory it reads has died.
- name: nvlink_peer_memory
  pattern: Invalid access of peer GPU memory over nvlink
  role: wrapper
  faults_node: true
  fix: Check `nvidia-smi nvlink --errorcounters` and Fabric Manager's log, and reset the node's GPUs.
# The devices have nothing to say of a mount, so this never drains.
- name: stale_mount
  pattern: Stale (?:NFS )?file handle
  fix: Another node replaced a file that was open over NFS, or the export changed. If it stays, mount it again here.

# Memory

- name: cuda_oom
  pattern: ['CUDA (?:error: )?out of memory', 'Cuda failure.{0,5}out of memory', CUBLAS_STATUS_ALLOC_FAILED]
  restartable: false
  fix: >-
    Lower the batch size or the sequence length, turn on activation checkpointing, or shard more.
    Check also that no other process holds the GPU.
- name: npu_oom
  pattern: NPU out of memory
  restartable: false
  fix: Lower the batch size or the sequence length, or shard more.
- name: device_oom
  pattern: ['\bOutOfMemoryError\b', 'HIP (?:error: )?out of memory']
  restartable: false
  fix: Lower the batch size or the sequence length, or shard more.
- name: shm_full
  pattern:
  - Error while creating shared memory segment
  - 'DataLoader worker.*killed by signal: Bus error'
  - insufficient shared memory
  - 'unable to (?:write to file|allocate shared memory).*</torch_'
  restartable: false
  fix: Make /dev/shm larger (in a container, its shm size), or use fewer data loader workers.
- name: shm_removed
  pattern: [could not unlink the shared memory file, 'SemLock\._rebuild']
  fix: systemd-logind may have emptied /dev/shm at a logout. Set RemoveIPC=no in logind.conf.
- name: loader_killed
  pattern: 'DataLoader worker.*killed by signal: Killed'
  restartable: false
  fix: That is usually the OOM killer. Use fewer data loader workers, or prefetch less.
- name: memlock
  pattern: 'ibv_(?:reg_mr|create_cq|create_qp).*Cannot allocate memory'
  restartable: false
  fix: The limit on locked memory is too low for RDMA. Make `ulimit -l` unlimited, in containers too.
- name: host_memory
  pattern: ['^\S*MemoryError\b', "DefaultCPUAllocator: (?:can't allocate|not enough) memory", 'std::bad_alloc']
  restartable: false
  fix: Use less host memory, or raise the limit that it ran into.

# Disks and files

- name: disk_full
  pattern: [No space left on device, Disk quota exceeded]
  restartable: false
  fix: Free some space on the node, or keep fewer checkpoints.
- name: checkpoint_write
  pattern: ['PytorchStreamWriter failed writing', '\bunexpected pos \d']
  fix: Check the free space and the quota where checkpoints go. torch does not say why a write failed.
- name: checkpoint_damaged
  pattern: failed finding central directory
  fix: >-
    A file that torch.load read is cut short or damaged. If it is the newest checkpoint, delete that one and
    `restart`, so that the one before it is used.
- name: too_many_files
  pattern: Too many open files
  restartable: false
  fix: >-
    Raise `ulimit -n`, or use fewer data loader workers, or call
    torch.multiprocessing.set_sharing_strategy("file_system").
- name: gated_model
  pattern: ['\bGatedRepoError\b', trying to access a gated repo]
  restartable: false
  fix: Ask for access on the model's page at Hugging Face, and list HF_TOKEN under the job's `secrets`.
- name: missing_index
  pattern: 'FileNotFoundError.*_(?:idx|index)\.npy'
  restartable: false
  fix: >-
    Megatron builds its index files on the first node only. Put its data cache on shared storage,
    or build it in a step that has `share`.

# The job and its software

- name: missing_module
  pattern: ['^ModuleNotFoundError\b', '^(?:ImportError|\S*python[\d.]*): No module named']
  restartable: false
  fix: Install it in the job's Python on every node, or point the job's `python`, `venv` or `conda` at one that has it.
- name: bad_import
  pattern: '^ImportError: (?:cannot import name|.*undefined symbol|.*cannot open shared object)'
  restartable: false
  fix: The installed packages do not fit each other or the code. Compare their versions with what it asks for.
- name: syntax_error
  pattern: '^(?:Syntax|Indentation|Tab)Error:'
  restartable: false
  fix: Correct the code, or run it with the version of Python that it was written for.
- name: missing_tool
  pattern: ['^exited with status 127$', Ninja is required]
  restartable: false
  fix: Install the program on every node, or put its folder on the job's PATH.
- name: bad_arguments
  pattern:
  - 'error: (?:unrecognized arguments|the following arguments are required|argument \S+: |ambiguous option)'
  - Some specified arguments are not used by the HfArgumentParser
  - '^Error: No such option'
  restartable: false
  fix: Correct the arguments in the job's `command`.
- name: too_many_ranks
  pattern: [invalid device ordinal, Duplicate GPU detected]
  restartable: false
  fix: The node has more ranks than visible GPUs. Check `procs_per_node` and CUDA_VISIBLE_DEVICES.
- name: driver_too_old
  pattern: [driver version is insufficient, NVIDIA driver on your system is too old, no kernel image is available]
  restartable: false
  fix: Install a build of torch that suits this driver and GPU, or a newer driver.
- name: ptx_too_new
  pattern: PTX was compiled with an unsupported toolchain
  restartable: false
  fix: A package was built with a newer CUDA than the driver knows. Install an older build of it, or a newer driver.
- name: cuda_toolkit
  pattern: ['\bMissingCUDAException\b', '\bCUDAMismatchException\b']
  restartable: false
  fix: DeepSpeed compiles its ops with nvcc. Install the CUDA toolkit in torch's version, and point CUDA_HOME at it.
- name: unused_parameters
  pattern: Expected to have finished reduction in the prior iteration
  restartable: false
  fix: Some parameters got no gradient. Freeze them, or give DistributedDataParallel find_unused_parameters=True.
- name: container_lost_gpus
  pattern: 'Failed to initialize NVML: Unknown Error'
  fix: The container lost its GPUs, as it can when systemd reloads. A new container gets them back.
- name: cuda_kernel_bug
  pattern: [device-side assert triggered, illegal memory access]
  restartable: false
  fix: This is usually an index out of range, such as a token id. CUDA_LAUNCH_BLOCKING=1 shows the true line.
- name: cuda_launch_failure
  pattern: unspecified launch failure
  fix: If it comes back on the same GPU, drain the node. If it moves about, suspect the code.
- name: nan
  pattern:
  - '(?:Error|Exception)\b.*\b(?:loss|grad\w*)\b.*\b(?:nan|inf|non-finite|not finite)\b'
  - '(?:Error|Exception)\b.*\b(?:nan|inf|non-finite)\b.*\b(?:loss|grad\w*)\b'
  - loss scale already at minimum
  fix: Go back to a checkpoint with a lower learning rate, or with bf16 for fp16.
- name: hang_up
  pattern: ['got signal: 1$', '^was killed by SIGHUP$']
  fix: Something sent SIGHUP. Look for a script of the job's that opens a terminal or an SSH session.

# The network

- name: port_in_use
  pattern: ['\bEADDRINUSE\b', address already in use]
  fix: Another process has the port. Use MASTER_PORT, which is fresh for each attempt, instead of a fixed one.
# Not a root, as the same line can follow a peer's death in a run on one node.
- name: gloo_loopback
  role: wrapper
  pattern: '(?:connectFullMesh failed|gloo.*Connection refused).*(?:remote=|connect )\[127\.'
  restartable: false
  fix: Gloo chose the loopback address, because the node's name resolves to it. Set GLOO_SOCKET_IFNAME.
- name: bad_interface
  pattern: [Unable to find address for, no socket interface found]
  restartable: false
  fix: Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that this node has.
- name: nccl_network
  pattern: ['Error: network \S+ not found', Failed to initialize any NET plugin]
  restartable: false
  fix: >-
    NCCL cannot use the network that NCCL_NET names. Install libibverbs or the plugin where the job runs, in its
    container too, or set the job's `network` to what the nodes have.

# What a healthy rank says when a peer has died or hangs

- name: fabric_error
  pattern: 'Got completion.*(?:error |status=\D{0,30})12\b'
  role: echo
  fix: The RDMA peer that the line names did not answer. If it was alive, check both nodes' links and the switch.
- name: nccl_timeout
  pattern: Watchdog caught collective operation timeout
  role: echo
  fix: Suspect the ranks that did not time out. If all did, check that they make the same calls, and the network.
- name: nccl_peer_gone
  pattern: [remote process exited or there was a network error, '\bncclRemoteError\b']
  role: echo
- name: store_wait
  pattern: '(?:retrieving|setting up NCCL communicator).*ncclUniqueId'
  role: echo
  fix: Rank 0 was slow or dead when the others asked for it. Read its last lines.
- name: peer_gone
  # A reset is also what a rank gets from a storage or logging service, and then no peer is at fault.
  pattern:
  # torch's older stores raise the bare message.
  - '(?:gloo|nccl|socketProgress|c10d|pair\.cc|TCPStore|Dist\w+Error).*Connection (?:reset|closed) by (?:remote )?peer'
  - 'RuntimeError: Connection (?:reset|closed) by peer'
  role: echo
- name: gloo_timeout
  pattern: 'Timed out waiting \d+ms for (?:recv|send) operation'
  role: echo
- name: rendezvous
  pattern: [client socket has timed out, '\bRendezvous(?:Connection|Timeout)Error\b', '\bDist(?:Network|Store)Error\b']
  role: echo
  fix: If the first node's ranks were alive, check its cluster address and any firewall between the nodes.
- name: hccl_connect
  pattern: ['\bEI0006\b', Getting socket times out]
  role: echo
  fix: A rank was dead or late. If it was only late, raise HCCL_CONNECT_TIMEOUT.
- name: hccl_timeout
  pattern: ['\bEI0002\b', task timeout occurred, stuck notify]
  role: echo
  fix: Suspect the ranks that did not time out. If all did, check that they make the same calls.
- name: ascend_stream
  pattern: ['(?:error|code|result)\b.{0,20}\b507046\b', '\bEE1002\b']
  role: echo
- name: teardown
  pattern: [closing signal SIGTERM, 'Killing subprocess \d']
  role: echo

# Summaries, with the reason left out

- name: nccl_error
  pattern: [unhandled system error, unhandled cuda error]
  role: wrapper
  fix: Run it with NCCL_DEBUG=WARN in the job's `env`, and NCCL will say what went wrong.
- name: nccl_watchdog
  pattern: [Received a dump signal, watchdog thread terminated with exception]
  role: wrapper
- name: launcher_summary
  pattern: ['\bChildFailedError\b', ssh exited with exit code]
  role: wrapper
  fix: The reason is further up in this node's output.
# A lost node explains it. Otherwise it stands as the rank's own error, and no peer is suspected.
- name: connection_reset
  pattern: ['^ConnectionResetError\b', 'Connection (?:reset|closed) by (?:remote )?peer']
  role: wrapper
  fix: Something that the rank was connected to went away. Check its peers, and any storage or logging service.

# Frameworks that give up with status 0

- name: checkpoint_load
  source: clean_exit
  pattern:
  - '^Unable to load (?:rng state|optimizer) from checkpoint.*exiting'
  - '^A metadata file exists but unable to load iteration'
  - '(?-i:^could not load the checkpoint)\n(?!.*\d%\|)'
  - '^ERROR: Invalid metadata file .* Exiting'
  - '^>> .--exit-on-missing-checkpoint. set'
  restartable: false
  fix: Megatron could not load its checkpoint, and trained nothing. Give it another, or do as its message says.

# The NVIDIA driver's Xid codes, in the kernel's log

- name: gpu_off_bus
  source: kernel
  pattern: 'NVRM: Xid \S+ 79,'
  role: hardware
  fix: Reboot the node. If the GPU falls off the bus again, have its power, cooling and seating checked.
- name: gpu_remap_failed
  source: kernel
  pattern: 'NVRM: Xid \S+ 64,'
  role: hardware
  fix: The GPU could not retire its bad memory. Reset it, and have it serviced.
- name: gpu_memory
  source: kernel
  pattern: 'NVRM: Xid \S+ (?:48|95|140),'
  role: hardware
  fix: The GPU's memory had an error that could not be corrected. Reset the GPU before using it again.
- name: gpu_link
  source: kernel
  pattern: ['NVRM: Xid \S+ (?:74|136|155),', 'NVRM: Xid \S+ (?:14[4-9]|150),.* Fatal\b']
  role: hardware
  fix: An NVLink failed. Reset the node's GPUs or reboot it.
- name: gpu_firmware
  source: kernel
  pattern: 'NVRM: Xid \S+ (?:46|62|109|110|119|120|143|158),'
  role: hardware
  fix: The GPU or its firmware stopped responding. Reset the GPU or reboot the node.
- name: gpu_needs_recovery
  source: kernel
  pattern: 'NVRM: Xid \S+ 154,.* to 0x0*[1-9a-f].*'
  role: hardware
  fix: Do what the driver asks for in its Xid 154 line.
- name: nvswitch
  source: kernel
  pattern: '\bSXid \S+ \d+, Fatal\b'
  role: hardware
  fix: An NVSwitch failed. Reset the node's GPUs and switches or reboot it, and read Fabric Manager's log.
- name: gpu_memory_contained
  source: kernel
  pattern: 'NVRM: Xid \S+ 94,'
  role: hardware
  faults_node: false
  fix: The GPU contained the memory error, so starting again is enough.
# Among these, 13, 31 and 43 are usually the application's doing, 45 follows another, and 63 and 92 are warnings.
- name: xid
  source: kernel
  pattern: ['NVRM: Xid \S+ (?!45,|154,)\d+,', '\bSXid \S+ \d+,']
  role: note
