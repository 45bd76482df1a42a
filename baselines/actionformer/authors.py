"""Reading the authors' own files: a configuration in YAML, and a checkpoint."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from tadbench.baselines.recipes import Settings
from tadbench.datasets.errors import InputError
from tadbench.datasets.files import read_text

_SAME = {
    "dataset": {
        "feat_stride": "features.stride",
        "num_frames": "features.window",
        "default_fps": "features.fps",
        "input_dim": "features.channels",
        "max_seq_len": "network.length",
        "force_upsampling": "network.resize",
        "trunc_thresh": "training.least_kept",
        "crop_ratio": "training.crop",
    },
    "loader": {"batch_size": "training.batch"},
    "model": {
        "embd_dim": "network.width",
        "head_dim": "network.head_width",
        "n_head": "network.heads",
        "head_num_layers": "network.head_layers",
        "regression_range": "network.ranges",
        "use_abs_pe": "network.positions",
    },
    "opt": {name: f"training.{name}" for name in ("epochs", "warmup_epochs", "learning_rate", "weight_decay")},
    "train_cfg": {
        "droppath": "network.drop_path",
        "center_sample_radius": "loss.radius",
        "loss_weight": "loss.regression_weight",
        "label_smoothing": "loss.smoothing",
        "cls_prior_prob": "loss.prior",
        "init_loss_norm": "loss.first_normaliser",
    },
    "test_cfg": {
        "pre_nms_thresh": "decoding.least_probability",
        "pre_nms_topk": "decoding.most_per_level",
        "duration_thresh": "decoding.least_length",
        "nms_sigma": "decoding.sigma",
        "min_score": "decoding.least_score",
        "max_seg_num": "decoding.most",
        "multiclass_nms": "decoding.by_class",
        "voting_thresh": "decoding.voting",
    },
}
"""Their options that are one of ours under another name."""

_FIXED = {
    "model_name": "LocPointTransformer",
    "dataset.downsample_rate": 1,
    "model.backbone_type": "convTransformer",
    "model.fpn_type": "identity",
    "model.scale_factor": 2,
    "model.embd_kernel_size": 3,
    "model.head_kernel_size": 3,
    "model.embd_with_ln": True,
    "model.fpn_with_ln": True,
    "model.head_with_ln": True,
    "model.fpn_start_level": 0,
    "model.use_rel_pe": False,
    "train_cfg.head_empty_cls": [],
    "train_cfg.dropout": 0,
    "test_cfg.nms_method": "soft",
    "init_rand_seed": 1234567891,
    "opt.type": "AdamW",
    "opt.warmup": True,
    "opt.schedule_type": "cosine",
}
"""Those of which only the default is supported."""

_WITHOUT_BEARING = (
    *("dataset_name", "output_folder", "dataset.json_file", "dataset.feat_folder", "dataset.file_prefix"),
    *("dataset.file_ext", "loader.num_workers", "model.max_buffer_len_factor", "test_cfg.iou_threshold"),
    *("devices", "opt.momentum", "opt.schedule_steps", "opt.schedule_gamma"),
)
"""Places and devices; a limit that we do not have; and what soft-NMS, AdamW and the cosine never read."""


def read_config(path: Path) -> Settings:
    """A configuration as our settings. An option that we do not support is refused by name."""
    try:
        top = msgspec.yaml.decode(read_text(path), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is no configuration in YAML: {' '.join(str(error).split())}.") from None
    theirs: Settings = {"dataset.feat_stride": 16, "dataset.num_frames": 32, "dataset.input_dim": 2304}
    for section, table in top.items():
        pairs = (
            {f"{section}.{name}": own for name, own in table.items()} if isinstance(table, dict) else {section: table}
        )
        # To YAML 1.1, a number like 1e-4 is text.
        theirs |= {key: float(own) if re.fullmatch(r"\d+\.?\d*e-?\d+", str(own)) else own for key, own in pairs.items()}
    theirs = {key: own for key, own in theirs.items() if own is not None and key not in _WITHOUT_BEARING}
    try:
        ours = {"name": path.stem} | _derived(theirs)
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"{path}: {error}. See docs/actionformer.md.") from None
    for section, names in _SAME.items():
        ours |= {key: theirs.pop(f"{section}.{name}") for name, key in names.items() if f"{section}.{name}" in theirs}
    for key, value in theirs.items():
        if key not in _FIXED or value != _FIXED[key]:
            only = f"; it can only be {_FIXED[key]!r}" if key in _FIXED else ""
            raise InputError(f"{path}: the option {key}: {value!r} is not supported{only} (docs/actionformer.md).")
    return ours


def _derived(theirs: Settings) -> Settings:
    """Take out the options that need more than a new name."""
    embedding, stem, branch = theirs.pop("model.backbone_arch", (2, 2, 5))
    windows = theirs.pop("model.n_mha_win_size", 0)
    count, splits = theirs.pop("dataset.num_classes", 0), [theirs.pop(key, usual) for key, usual in _SPLITS.items()]
    has_classes = count != 1 or "test_cfg.ext_score_file" not in theirs
    if theirs["dataset.feat_stride"] <= 0:  # The steps are spread over the video.
        del theirs["dataset.feat_stride"], theirs["dataset.num_frames"]
    ours = {
        "network.embedding_layers": embedding,
        "network.stem_blocks": stem,
        "network.windows": [
            own * (own > 1) for own in (windows if isinstance(windows, list) else [windows] * min(branch + 1, 99))
        ],
        "network.classes": has_classes,
        "training.class_count": count if has_classes else 0,
        "training.clip_norm": max(theirs.pop("train_cfg.clip_grad_l2norm", 0), 0),
        "training.subsets": [own if isinstance(own, str) else "+".join(own) for own in splits],
        "decoding.video_scores": Path(theirs.pop("test_cfg.ext_score_file", "")).name,
    }
    if theirs.pop("model.fpn_dim", 512) != theirs.get("model.embd_dim", 512):
        raise ValueError("model.fpn_dim must equal model.embd_dim")
    if theirs.get("train_cfg.loss_weight", 1) <= 0:
        raise ValueError("a train_cfg.loss_weight that balances itself is not supported")
    if theirs.get("train_cfg.center_sample") in ("radius", "none") and theirs.pop("train_cfg.center_sample") == "none":
        theirs["train_cfg.center_sample_radius"] = 0
    return ours


_SPLITS = {"train_split": "training", "val_split": "validation"}
_NAMES = {
    r"backbone\.embd\.(\d+)\.conv": r"embedding.\1.linear",
    r"backbone\.embd_norm\.(\d+)": r"embedding.\1.norm",
    r"backbone\.": "",
    r"attn\.(query|key|value)_conv\.conv": r"\1.depthwise",
    r"attn\.(query|key|value)_norm": r"\1.norm",
    r"attn\.(query|key|value)\b": r"\1.linear",
    r"attn\.proj": "projection",
    r"ln1": "attention_norm",
    r"ln2": "mlp_norm",
    r"mlp\.3": "mlp.2",
    r"drop_path_attn\.scale": "attention_scale",
    r"drop_path_mlp\.scale": "mlp_scale",
    r"neck\.fpn_norms": "level_norms",
    r"(cls|reg)_head\.head\.(\d+)\.conv": r"\1.layers.\2.linear",
    r"(cls|reg)_head\.norm\.(\d+)": r"\1.layers.\2.norm",
    r"(cls|reg)_head\.(cls|offset)_head\.conv": r"\1.output",
    r"reg_head\.scale\.(\d+)\.scale": r"level_scales.\1",
    r"^cls\.": "classifier.",
    r"^reg\.": "regressor.",
}
"""Their parameters' names as ours, one replacement after another."""


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The averaged weights of a `.pth.tar`, which the authors test with. Nothing but tensors is unpickled."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # What torch raises depends on where the file stops making sense.
        raise InputError(f"{path} is no whole checkpoint of plain tensors. Copy it again.") from None
    weights = saved.get("state_dict_ema") if isinstance(saved, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in weights.items()):
        raise InputError(f"{path} has no state_dict_ema, as a checkpoint of ActionFormer's authors has.")
    return as_ours(weights)


def as_ours(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Their tensors, which are for (batch, channels, steps), under our names and for (batch, steps, channels)."""
    ours = {}
    for name, tensor in weights.items():
        name = name.removeprefix("module.")
        for pattern, replacement in _NAMES.items():
            name = re.sub(pattern, replacement, name)
        if "depthwise" in name:
            ours[name] = tensor[:, :, None]
        elif tensor.dim() == 3:
            ours[name] = tensor.flatten() if "norm" in name or "scale" in name else tensor.transpose(1, 2).flatten(1)
        else:
            ours[name] = tensor
    return ours
