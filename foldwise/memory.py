"""Refuse a job that cannot fit, before the system kills it without a word."""

from pathlib import Path

import psutil

from foldwise.errors import UserError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: float, job: str, remedy: str) -> None:
    """`size` is the job's estimate in bytes, beyond what the process holds already."""
    free = psutil.virtual_memory().available
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    if size > free:
        raise UserError(
            f"{job} needs about {size / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is "
            f"free. {remedy}"
        )
