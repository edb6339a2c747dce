"""Which GPUs a job uses, and what to call them."""

from __future__ import annotations

from perflab.binding.request import (
    BAD_STRIDE,
    NO_SUCH_GPUS,
    SHARING_NOT_ASKED_FOR,
    TOO_MANY_RANKS,
    BindError,
    Request,
)
from perflab.hardware.frozen import NamedTuple
from perflab.hardware.machine import Gpu, Machine, Site


class Choice(NamedTuple):
    token: str  # what makes it the visible one
    vendor: str
    site: Site | None  # None if the token does not tell which GPU it is, as with MIG


def choose_gpus(machine: Machine, request: Request, warnings: list[str]) -> list[Choice]:
    """In the order in which ranks get them. Empty for a plan without GPUs."""
    choices = _visible(machine, dict(request.visible), warnings)
    if request.gpu_limit is not None:
        if request.gpu_limit > len(choices):
            raise BindError(
                NO_SUCH_GPUS, f"LS_NGPUS={request.gpu_limit}, but there are {len(choices)} GPUs to use"
            )
        choices = choices[: request.gpu_limit]
    if not choices:
        return []
    ranks, each = request.ranks, request.ranks_per_gpu or 1
    if ranks > len(choices) * each:
        code = TOO_MANY_RANKS if request.ranks_per_gpu else SHARING_NOT_ASKED_FOR
        way_out = f"to share them, export MPI_PER_GPU={-(-ranks // len(choices))}"
        raise BindError(
            code, f"{ranks} ranks on this node, but {len(choices)} GPUs for {each} each; {way_out}"
        )
    kept = choices[:: request.gpu_stride][: len(choices) // request.gpu_stride]
    if ranks > len(kept) * each:
        problem = f"leaves {len(kept)} GPUs for {each} each, too few for {ranks} ranks"
        raise BindError(BAD_STRIDE, f"LS_PCI={request.gpu_stride} {problem}")
    return kept


def _visible(machine: Machine, preset: dict[str, str], warnings: list[str]) -> list[Choice]:
    usable = [gpu for gpu in machine.gpus if gpu.number is not None]
    vendors = {gpu.vendor for gpu in usable}
    only_rocr = "ROCR_VISIBLE_DEVICES" in preset and "CUDA_VISIBLE_DEVICES" not in preset
    vendor = "amd" if vendors == {"amd"} or (only_rocr and vendors != {"nvidia"}) else "nvidia"
    gpus: list[tuple[str, Gpu | None]] = [(str(gpu.number), gpu) for gpu in usable if gpu.vendor == vendor]
    # HIP counts within what ROCr leaves, and reads CUDA's variable if its own is not set.
    hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in preset else "CUDA_VISIBLE_DEVICES"
    for name in ("ROCR_VISIBLE_DEVICES", hip) if vendor == "amd" else ("CUDA_VISIBLE_DEVICES",):
        if name in preset:
            gpus = _narrowed(gpus, name, preset[name], warnings)
    return [Choice(token, vendor, gpu.site if gpu else None) for token, gpu in gpus]


def _narrowed(
    gpus: list[tuple[str, Gpu | None]], name: str, value: str, warnings: list[str]
) -> list[tuple[str, Gpu | None]]:
    """As for the runtimes, the list ends at the first entry that names no device."""
    kept: dict[str, Gpu | None] = {}
    for token in (token.strip() for token in value.split(",")):
        if token.isdecimal() and len(token) < 5 and int(token) < len(gpus):
            kept.setdefault(*gpus[int(token)])
        elif token.startswith(("GPU-", "MIG-")):
            prefix = token.removeprefix("MIG-").partition("/")[0].lower()  # MIG-GPU-<uuid>/1/0 names its GPU
            matches = [gpu for _, gpu in gpus if gpu and gpu.uuid.lower().startswith(prefix)]
            kept[token] = matches[0] if len(matches) == 1 else None
        else:
            if token not in ("", "-1", "NoDevFiles"):
                warnings.append(f"{name} names {token}, which is no GPU of this node; the list ends there")
            break
    return list(kept.items())
