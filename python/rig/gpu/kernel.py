"""A Triton kernel that is compiled anew for each value of its constant."""

import triton
import triton.language as tl


@triton.jit
def add(pointer, constant: tl.constexpr):
    tl.store(pointer, tl.load(pointer) + constant)
