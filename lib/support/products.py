"""The one fast matrix product.

On AMD's processors, torch's usual float32 product (MKL's) runs at under half the speed of the one
that it has from oneDNN. On Intel's the two are equal.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
)
_WORTH_IT = 2_000_000  # multiplications; fewer take less time than setting up


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias`, for (..., inner), (inner, outer) and (outer,)."""
    if not _suits(left, right):
        return functional.linear(left, right.T, bias)
    if torch.is_grad_enabled() and any(
        t is not None and t.requires_grad for t in (left, right, bias)
    ):
        result = _Differentiable.apply(left, right)
        return result if bias is None else result + bias
    # Any other layout than by rows or by columns would fall to a loop a hundred times slower.
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left, weight, bias, "none", [], "")


def products(left: Tensor, right: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`left @ right`, for (stack, rows, inner) and (stack, inner, outer)."""
    if not _suits(left[0], right[0]):
        return torch.bmm(left, right, out=out)
    return torch.stack([product(*pair) for pair in zip(left, right, strict=True)], out=out)


def _suits(left: Tensor, right: Tensor) -> bool:
    is_plain = all(
        type(side) in (Tensor, torch.nn.Parameter) and side.is_cpu and side.dtype == torch.float32
        for side in (left, right)
    )
    return _HAS_ONEDNN and is_plain and left.numel() * right.shape[1] >= _WORTH_IT


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return product(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (for_left, for_right) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(gradient, right.T) if for_left else None,
            product(left.flatten(0, -2).T, gradient.flatten(0, -2)) if for_right else None,
        )


class FastProducts(TorchFunctionMode):
    """In this context, any model's linear maps go through `product`. The model is not changed."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _: Any,
        arguments: Sequence[Any] = (),
        options: Any = None,
    ) -> Any:
        if function in (functional.linear, torch.addmm) and not options:
            if function is functional.linear:
                left, right, bias = arguments[0], arguments[1].t(), (*arguments, None)[2]
            else:  # as in GPT-2
                bias, left, right = arguments
            is_map = right.ndim == 2 and (bias is None or bias.ndim == 1)
            if is_map and _suits(left, right) and not torch.is_autocast_enabled("cpu"):
                return product(left, right, bias)
        return function(*arguments, **options or {})
