"""Newton–Schulz iteration: drives a matrix's singular values towards 1, and keeps its vectors."""

import math
from functools import cache

import llvmlite.binding as llvm
import torch
from torch import Tensor

from ravine.torch import private

# Each iteration maps a singular value s to as + bs³ + cs⁵. These are Keller Jordan's coefficients,
# which torch uses too: they trade accuracy for speed, and settle between about 0.7 and 1.2.
_A, _B, _C = 3.4445, -4.7750, 2.0315
# A matrix with a smaller norm is not scaled up to 1, so a dying gradient gives a dying update.
_SMALLEST_NORM = 1e-7
# An iteration multiplies a Gram matrix's rounding errors by a² ≈ 12, so it is good for only a few.
_GRAM_STEPS, _ROUGH_GRAM_STEPS = 5, 2
# A product in bfloat16 has a fixed cost that fewer multiplications do not repay.
_BFLOAT16_FROM = 1 << 22


def fastest_type(like: Tensor, shape: tuple[int, int, int]) -> torch.dtype:
    """For a stack. By shape and hardware, never by timing, so that a run repeats exactly."""
    if like.dtype != torch.float32 or math.prod(shape) * min(shape[1:]) < _BFLOAT16_FROM:
        return like.dtype
    if like.is_cuda:
        native = _gpu_has_bfloat16(like.device)
    else:
        native = like.is_cpu and _processor_has_bfloat16() and private.onednn_allows_bfloat16()
    return torch.bfloat16 if native else like.dtype


@cache
def _gpu_has_bfloat16(device: torch.device) -> bool:
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


@cache
def _processor_has_bfloat16() -> bool:
    features = llvm.get_host_cpu_features()
    return any(features.get(name) for name in ("avx512bf16", "bf16"))


def orthogonalised(x: Tensor, steps: int) -> Tensor:
    """For a stack of matrices, which is overwritten."""
    _normalise(x)
    short, long = sorted(x.shape[1:])
    most = _GRAM_STEPS if _multiplies_exactly(x) else _ROUGH_GRAM_STEPS
    at_once = most if long >= 2 * short else 1
    for done in range(0, steps, at_once):
        x = _iterated(x, min(at_once, steps - done))
    return x


def _normalise(x: Tensor) -> None:
    norms = torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True)
    # Huge values overflow as squares, and would leave an update of 0. A GPU is not waited for.
    if not (x.is_cpu and math.isfinite(norms.max())):
        x.div_(torch.linalg.vector_norm(x, math.inf, dim=(1, 2), keepdim=True).clamp_min_(1))
        norms = torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True)
    x.div_(norms.clamp_min_(_SMALLEST_NORM))


def _iterated(x: Tensor, count: int) -> Tensor:
    """An iteration multiplies x by a polynomial in its Gram matrix, which is small and square.

    So is the product of several such factors, and x itself need only be touched at the end.
    """
    tall = x.shape[1] > x.shape[2]

    def applied(factor: Tensor, to: Tensor) -> Tensor:
        return torch.bmm(to, factor) if tall else torch.bmm(factor, to)

    gram = applied(x, x.mH)
    product = factor = _factor(gram)
    for _ in range(count - 1):
        gram = torch.bmm(torch.bmm(factor, gram), factor)
        factor = _factor(gram)
        product = applied(factor, product)
    return applied(product, x)


def _factor(gram: Tensor) -> Tensor:
    factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
    # As a plain number, a would be rounded to bfloat16 first, which doubles the result's error.
    wide = torch.promote_types(gram.dtype, torch.float32)
    factor.diagonal(dim1=1, dim2=2).add_(gram.new_full((1,), _A, dtype=wide))
    return factor


def _multiplies_exactly(x: Tensor) -> bool:
    """`set_float32_matmul_precision` lets float32 products round as 16-bit ones do."""
    if x.dtype == torch.bfloat16 or not x.is_cpu:
        return False
    if matmul := getattr(torch.backends.mkldnn, "matmul", None):
        return matmul.fp32_precision in ("none", "ieee")
    return torch.get_float32_matmul_precision() == "highest"
