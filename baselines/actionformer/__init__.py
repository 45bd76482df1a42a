"""ActionFormer (Zhang, Wu and Li, ECCV 2022), on features."""
