"""Measures cuBLAS on a large square product, which is the ceiling for any matrix kernel on that GPU."""

from benchmarking.measurement import median_ms

SIZE = 4096
TORCH_TYPES = {"f32": "float32", "f16": "float16"}

# Several products share one wait for the GPU, so that the wait adds little to each.
PRODUCTS_PER_RUN = 10


def teraflops(precision: str) -> float:
    # Torch is imported here so that only the process that measures it needs it.
    import torch

    # TF32 keeps ten bits of each mantissa, so it is no peer of an f32 kernel.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.manual_seed(0)
    left, right, result = torch.randn(
        3, SIZE, SIZE, device="cuda", dtype=getattr(torch, TORCH_TYPES[precision])
    )

    def run() -> None:
        for _ in range(PRODUCTS_PER_RUN):
            torch.mm(left, right, out=result)
        torch.cuda.synchronize()

    return PRODUCTS_PER_RUN * 2 * SIZE**3 / median_ms(run) / 1e9
