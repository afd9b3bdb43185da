"""Newton–Schulz iteration: drives a matrix's singular values towards 1, and keeps its vectors."""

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
# An iteration multiplies a Gram matrix's rounding errors by a² ≈ 12. float32 can take this many.
_GRAM_STEPS = 5
# On a CPU, a product in bfloat16 has a fixed cost that smaller matrices do not repay.
_BFLOAT16_FROM = 96


def fastest_type(matrices: Tensor) -> torch.dtype:
    """By shape and hardware, never by timing, so that a run repeats exactly."""
    if matrices.is_cuda:
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        large = matrices.is_cpu and min(matrices.shape[1:]) >= _BFLOAT16_FROM
        native = large and _processor_has_bfloat16() and private.onednn_allows_bfloat16()
    return torch.bfloat16 if native and matrices.dtype == torch.float32 else matrices.dtype


@cache
def _processor_has_bfloat16() -> bool:
    features = llvm.get_host_cpu_features()
    return any(features.get(name) for name in ("avx512bf16", "bf16"))


def orthogonalised(matrices: Tensor, steps: int, dtype: torch.dtype) -> Tensor:
    """For a stack of matrices, which is overwritten. The result is in `dtype`."""
    if not matrices.numel():
        return matrices
    # The squares of huge values would overflow, and leave an update of 0.
    peaks = (matrices.abs() if matrices.is_complex() else matrices).flatten(1)
    peaks = torch.maximum(peaks.amax(1), -peaks.amin(1)).clamp_min_(1)
    norms = torch.linalg.vector_norm(matrices.div_(peaks[:, None, None]), dim=(1, 2), keepdim=True)
    x = matrices.div_(norms.clamp_min_(_SMALLEST_NORM)).to(dtype)
    short, long = sorted(x.shape[1:])
    on_gram = long >= 2 * short and _multiplies_exactly(x)
    while steps:
        count = min(steps, _GRAM_STEPS) if on_gram else 1
        x = _iterated(x, count)
        steps -= count
    return x


def _iterated(x: Tensor, count: int) -> Tensor:
    """An iteration multiplies x by a polynomial in its Gram matrix, which is small and square.

    So is the product of several such factors, and x itself need only be touched at the end.
    """
    tall = x.shape[1] > x.shape[2]
    gram = torch.bmm(x.mH, x) if tall else torch.bmm(x, x.mH)
    product = None
    for left in reversed(range(count)):
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)
        if count == 1:  # Adding a·x afterwards keeps digits that bfloat16 would lose.
            return torch.baddbmm(x, *((x, factor) if tall else (factor, x)), beta=_A)
        factor.diagonal(dim1=1, dim2=2).add_(_A)
        product = (
            factor
            if product is None
            else torch.bmm(*((product, factor) if tall else (factor, product)))
        )
        if left:
            gram = torch.bmm(torch.bmm(factor, gram), factor)
    assert product is not None
    return torch.bmm(x, product) if tall else torch.bmm(product, x)


def _multiplies_exactly(x: Tensor) -> bool:
    """`set_float32_matmul_precision` lets float32 products round as 16-bit ones do."""
    if x.dtype == torch.bfloat16 or not x.is_cpu:
        return False
    if matmul := getattr(torch.backends.mkldnn, "matmul", None):
        return matmul.fp32_precision in ("none", "ieee")
    return torch.get_float32_matmul_precision() == "highest"
