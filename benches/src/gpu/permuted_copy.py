"""PyTorch's permuted copy as a share of its plain one, on the cubes of bench-gpu. Its argument is their side."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch


def seconds(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(8):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(5):
            call()
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - began) / 5)
    return statistics.median(samples[1:])


def main() -> None:
    shape = [int(sys.argv[1])] * 3
    for dtype in (torch.float32, torch.float64, torch.complex128):
        source, destination = (torch.zeros(shape, dtype=dtype, device="cuda") for _ in range(2))
        plain = seconds(partial(destination.copy_, source))
        for order in ([0, 2, 1], [1, 2, 0], [2, 1, 0]):
            share = plain / seconds(partial(destination.copy_, source.permute(order)))
            print(f"PyTorch, axis order {order}, {dtype}: {share:.0%}")


main()
