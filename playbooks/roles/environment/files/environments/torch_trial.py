"""In an environment: computes on each kind of GPU. is_available() is true even where torch has no code for one."""

import signal
import sys

_SECONDS = 300
# Another program is using the GPU, which says nothing against this torch.
_IN_USE = ("out of memory", "busy or unavailable")


def main() -> None:
    signal.alarm(_SECONDS)
    import torch

    torch.cuda.init()
    for index in {torch.cuda.get_device_name(index): index for index in range(torch.cuda.device_count())}.values():
        torch.ones(8, device=f"cuda:{index}").sum().item()


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        if not any(sign in str(error) for sign in _IN_USE):
            sys.exit("".join(str(error).strip().splitlines()[:1]) or repr(error))
