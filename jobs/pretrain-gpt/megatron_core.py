"""Pre-train a GPT with Megatron-Core: tensor parallelism splits each layer, and a pipeline splits the stack of them."""

import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from megatron.core import dist_checkpointing, parallel_state, tensor_parallel
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig, finalize_model_grads
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.module import Float16Module
from torch.distributed.checkpoint import FileSystemReader

import checkpoints
import loop
from model import GPT, VOCABULARY
from settings import parse_settings, positive

INDEX_FILES = (".metadata", "metadata.json", "common.pt")


class MegatronTrainer:
    def __init__(self, settings: Namespace, device: torch.device) -> None:
        precision = loop.choose_precision(settings.precision, device)
        # Each precision has an optimizer of its own, which cannot load another's state.
        self.name = f"Megatron-Core in {precision}"
        self.device = device
        dtypes = {"bf16": precision == "bf16", "fp16": precision == "fp16", "params_dtype": loop.DTYPES[precision]}
        config = TransformerConfig(
            num_layers=settings.layers,
            hidden_size=settings.width,
            num_attention_heads=settings.heads,
            hidden_dropout=0.0,
            attention_dropout=0.0,
            tensor_model_parallel_size=settings.tensor_parallel,
            pipeline_model_parallel_size=settings.pipeline_parallel,
            pipeline_dtype=loop.DTYPES[precision],
            use_cpu_initialization=True,
            cuda_graph_scope=[],  # Megatron warns about its own default.
            finalize_model_grads_func=finalize_model_grads,
            **dtypes,
        )
        self.stage = GPTModel(
            config,
            get_gpt_layer_local_spec(),
            VOCABULARY,
            settings.context,
            pre_process=parallel_state.is_pipeline_first_stage(),
            post_process=parallel_state.is_pipeline_last_stage(),
        )
        with torch.no_grad():
            copy_initial_weights(loop.build_model(settings, device, precision), self.stage)
        self.stage.to(device)
        self.model = DistributedDataParallel(
            config,
            DistributedDataParallelConfig(grad_reduce_in_fp32=True),
            self.stage if precision == "fp32" else Float16Module(config, self.stage),
        )
        adamw = OptimizerConfig(
            lr=settings.lr,
            adam_beta1=loop.BETAS[0],
            adam_beta2=loop.BETAS[1],
            weight_decay=loop.ADAMW["weight_decay"],
            clip_grad=loop.MAX_GRADIENT_NORM,
            initial_loss_scale=2**16,  # From Megatron's 2**32, fp16 would skip its first steps by the dozen.
            **dtypes,
        )
        # With no overrides, biases and norms decay too, as in the other trainers.
        self.optimizer = get_megatron_optimizer(adamw, [self.model], {}, use_gloo_process_groups=False)
        config.grad_scale_func = self.optimizer.scale_loss
        self.is_fp16 = precision == "fp16"
        if self.is_fp16:
            # Steps that overflow are skipped, so a save may come before Adam has made the state that a load expects.
            for weight in self.optimizer.get_parameters():
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                self.optimizer.optimizer.state[weight] = {"step": torch.tensor(0.0), **moments}

    def step(self, batches: Sequence[torch.Tensor], lr: float) -> torch.Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.model.zero_grad_buffer()
        self.optimizer.zero_grad()
        losses = get_forward_backward_func()(
            forward_step_func=forward,
            data_iterator=iter(batches),
            model=[self.model],
            num_microbatches=len(batches),
            seq_length=batches[0].shape[1] - 1,
            micro_batch_size=len(batches[0]),
        )
        self.optimizer.step()
        # Only the pipeline's last stage has any.
        loss = torch.stack(losses).mean() if losses else torch.zeros((), device=self.device)
        dist.all_reduce(loss, group=parallel_state.get_pipeline_model_parallel_group())
        return loss

    def save(self, folder: Path) -> None:
        # After a save of this step in another layout, a node would take its old shard for another node's new one.
        if checkpoints.is_first_on_its_node():
            for old in (*folder.glob("*.distcp"), *(folder / name for name in INDEX_FILES)):
                old.unlink(missing_ok=True)
        dist.barrier()
        dist_checkpointing.save(self._state(is_loading=False), str(folder))

    def load(self, folder: Path) -> None:
        # Only rank 0 writes the index, and only one of the ranks that hold the same tensor writes that.
        with checkpoints.gathered(folder) as whole:
            if missing := missing_files(whole):
                sys.exit(
                    f"Error: no node of this run has {folder / missing[0]}. "
                    "Use all the nodes that wrote the checkpoint, or launch with --resume-from."
                )
            state = dist_checkpointing.load(self._state(is_loading=True), str(whole))
        self.stage.load_state_dict(state["model"])
        if self.is_fp16:  # Megatron does not save a count of 0.
            state["optimizer"]["optimizer"]["state"].setdefault("common_step", torch.tensor(0.0))
        self.optimizer.load_state_dict(state["optimizer"])

    def _state(self, is_loading: bool) -> dict[str, Any]:
        replicas = parallel_state.get_data_parallel_group(with_context_parallel=True)
        model = self.stage.sharded_state_dict(metadata={"dp_cp_group": replicas})
        return {"model": model, "optimizer": self.optimizer.sharded_state_dict({"model": model}, is_loading)}


def forward(batches: Iterator[torch.Tensor], model: torch.nn.Module) -> tuple[torch.Tensor, Callable[..., Any]]:
    """One pass through this rank's stage. The last stage puts out each token's loss, and calls the function on it."""
    sequences = next(batches)
    inputs, targets = sequences[:, :-1].contiguous(), sequences[:, 1:].contiguous()
    positions = torch.arange(inputs.shape[1], device=inputs.device).expand_as(inputs)
    # Megatron scales the first mean in place, and hands back the second.
    return model(inputs, positions, None, labels=targets), lambda losses: (losses.mean(), losses.detach().mean())


def copy_initial_weights(whole: GPT, stage: GPTModel) -> None:
    """Megatron's own initial weights depend on the layout. With these, every layout trains the same model."""
    pairs = []
    if stage.pre_process:
        embedding = stage.embedding
        pairs += [(whole.tokens, embedding.word_embeddings), (whole.positions, embedding.position_embeddings)]
    if stage.post_process:
        pairs += [(whole.head, stage.output_layer)]
    for layer in stage.decoder.layers:
        block = whole.blocks[layer.layer_number - 1]
        # Megatron keeps each head's query, key and value together, so that a rank gets whole heads.
        weight = block.query_key_value.weight
        weight.copy_(weight.unflatten(0, (3, block.heads, -1)).transpose(0, 1).flatten(0, 2).clone())
        pairs += [
            (block.query_key_value, layer.self_attention.linear_qkv),
            (block.attention_out, layer.self_attention.linear_proj),
            (block.mlp_in, layer.mlp.linear_fc1),
            (block.mlp_out, layer.mlp.linear_fc2),
        ]
    # Biases and norms start as zeros and ones in both.
    for source, target in pairs:
        weight = source.weight
        if getattr(target.weight, "tensor_model_parallel", False):
            slices = weight.chunk(stage.tp_group.size(), target.weight.partition_dim)
            weight = slices[stage.tp_group.rank()]
        target.weight.copy_(weight)


def missing_files(folder: Path) -> list[str]:
    if missing := [name for name in INDEX_FILES if not (folder / name).exists()]:
        return missing
    places = FileSystemReader(folder).read_metadata().storage_data.values()
    return sorted(name for name in {place.relative_path for place in places} if not (folder / name).exists())


def adapt_megatron_to_cpus() -> None:
    """Megatron-Core names CUDA outright, even where any device would do. None of this changes its arithmetic."""

    def on_the_cpu(make: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        return lambda *sizes, device=None, **rest: make(*sizes, device="cpu" if device == "cuda" else device, **rest)

    for name in ("tensor", "zeros", "ones"):
        setattr(torch, name, on_the_cpu(getattr(torch, name)))
    torch.cuda.current_device = lambda: "cpu"
    torch.cuda.synchronize = lambda: None
    # It forks the GPU's random numbers for dropout, which is off.
    tensor_parallel.get_cuda_rng_tracker().fork = nullcontext
    # Its optimizer tells dtypes apart by names such as torch.cuda.FloatTensor.
    type_of = torch.Tensor.type
    torch.Tensor.type = lambda tensor, *to, **how: (
        type_of(tensor, *to, **how) if to or how else type_of(tensor).replace("torch.", "torch.cuda.")
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tensor-parallel", type=positive, default=1)
    parser.add_argument("--pipeline-parallel", type=positive, default=1)
    settings = parse_settings(parser, lambda given: given.tensor_parallel * given.pipeline_parallel)
    tokens = loop.load_data(settings)
    device, backend = loop.choose_device()
    # Megatron would compile its small fused functions, for which every node would need a C compiler.
    torch.compiler.set_stance("force_eager")
    # Torch would say these at every resume, about calls that are Megatron's.
    warnings.filterwarnings("ignore", "Please use DTensor instead|`load_state_dict` is deprecated", FutureWarning)
    dist.init_process_group(backend)
    parallel_state.initialize_model_parallel(
        tensor_model_parallel_size=settings.tensor_parallel,
        pipeline_model_parallel_size=settings.pipeline_parallel,
        create_gloo_process_groups=False,
    )
    if device.type == "cpu":
        adapt_megatron_to_cpus()
    else:
        tensor_parallel.model_parallel_cuda_manual_seed(settings.seed)
    trainer = MegatronTrainer(settings, device)
    loop.report(f"tensor {settings.tensor_parallel} x pipeline {settings.pipeline_parallel} x data {settings.replicas}")
    loop.train(trainer, tokens, settings, device, replica=parallel_state.get_data_parallel_rank())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
