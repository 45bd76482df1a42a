"""`python -m tadbench.harness`, which is what `torchrun -m` starts."""

from .cli import main

main()
