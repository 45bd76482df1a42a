"""Training's precision and memory, its first weights, and what it leaves of the caller's torch."""

import hashlib
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import FORMAT_1, TINY
from torch.utils._python_dispatch import TorchDispatchMode

from tadbench.baselines.cascade import imagenet
from tadbench.baselines.cascade.learned import LearnedNetworks
from tadbench.baselines.cascade.networks import fused
from tadbench.baselines.cascade.recipe import load_recipe
from tadbench.baselines.training import devices
from tadbench.baselines.training.loop import Trainer
from tadbench.baselines.training.weights import save_tensors
from tadbench.harness import InputError, detect, reproduce

CONVOLUTIONS = (torch.ops.aten.convolution.default, torch.ops.aten.convolution_backward.default)


def networks(*settings, seed=0):
    return LearnedNetworks(load_recipe("paper", settings=settings), "AB", seed)


def gradients(network, *inputs, bf16=False):
    with devices.seeded(0), torch.autocast("cpu", torch.bfloat16, bf16):
        outputs = network.train()(*inputs)
    sum(output.float().square().mean() for output in outputs).backward()
    return {name: parameter.grad for name, parameter in network.named_parameters()}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def likeness(first, second):
    return torch.cosine_similarity(first.flatten(), second.flatten(), 0).item()


class FaultyBf16(TorchDispatchMode):
    """Stands in for the processors on which oneDNN gets bf16 convolutions of small volumes wrong."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function in CONVOLUTIONS and arguments[0].dtype == torch.bfloat16 and arguments[0].dim() == 5:
            right = function(*arguments)
            if min((right if function is CONVOLUTIONS[0] else arguments[0]).shape[2:]) <= 2:
                return function(-arguments[0], *arguments[1:])
        return function(*arguments, **options or {})


@pytest.mark.parametrize("samples", [32, 16])
def test_bf16_gives_the_classifier_the_gradients_and_logits_of_fp32(samples):
    clips, exact, rough = noise(4, samples, 3, 32, 32), networks().classifier, networks().classifier
    expected = gradients(exact, clips)
    with FaultyBf16():
        for name, gradient in gradients(rough, clips, bf16=True).items():
            assert likeness(gradient, expected[name]) > 0.99, name
        stem = noise(4, 16, samples // 2, 8, 8)
        features = fused(rough).bfloat16().blocks(stem.bfloat16())
    assert likeness(features.float(), fused(exact).blocks(stem)) > 0.99


def test_recomputing_changes_neither_the_gradients_nor_the_statistics():
    made = [networks("detector.stages=1", f"detector.recompute={own}").detector for own in ("true", "false")]
    torch.testing.assert_close(*(gradients(own, noise(2, 8, 3, 32, 32), torch.ones(2)) for own in made))
    torch.testing.assert_close(*(dict(own.named_buffers(), **untracked(own)) for own in made))


def untracked(network):
    return {name: None for name, _ in network.named_buffers() if name.endswith("tracked")}


def test_accumulating_gives_the_whole_batchs_gradients_but_for_batch_norm():
    made = [networks("detector.stages=1", f"detector.accumulate={parts}").detector.double() for parts in (1, 4)]
    for detector in made:
        detector.backbone.eval().train = lambda mode: None
    torch.testing.assert_close(
        *(gradients(own, noise(3, 8, 3, 32, 32).double(), torch.ones(3).double()) for own in made)
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_step_of_the_paper_detector_fits_6_gb(small_sample, tmp_path):
    code = (
        "import sys; from tadbench.harness import reproduce\n"
        "def stop(task, done, total):\n"
        "    if (task, done) == ('Training the detector', 1):\n"
        "        sys.exit(print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))\n"
        "reproduce('thumos14', sys.argv[1], recipe='paper', settings=sys.argv[2:], progress=stop)"
    )
    command = [sys.executable, "-P", "-c", code, small_sample, "classifier.steps=0", "device=cpu"]
    assert 2e9 < 1024 * int(subprocess.check_output(command, cwd=tmp_path)) < 6e9


@pytest.mark.parametrize("exhaust", [lambda: torch.empty(1 << 60, dtype=torch.uint8), lambda: bytearray(1 << 60)])
def test_out_of_memory_says_what_to_set_and_that_keeps_the_classifier(small_sample, tmp_path, monkeypatch, exhaust):
    class Finished(Exception):
        pass

    def step(trainer, *arguments):
        if trainer._task.name == "detector" and trainer._task.network.settings.accumulate == 1:
            exhaust()
        return real(trainer, *arguments)

    def progress(task, *_):
        tasks.append(task)
        if task.startswith("Testing"):
            raise Finished

    real, tasks, settings = Trainer.step, [], ["detector.frozen=false", "detector.steps=1", "classifier.steps=2"]
    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(InputError, match=r"ran out of memory.*--set detector\.accumulate=8"):
        reproduce("thumos14", small_sample, recipe=TINY, settings=settings, out=tmp_path)
    settings += ["detector.accumulate=8", "training.memory_mb=100"]
    with pytest.raises(Finished):
        reproduce("thumos14", small_sample, recipe=TINY, settings=settings, out=tmp_path, progress=progress)
    assert [task for task in dict.fromkeys(tasks) if "Training" in task] == ["Training the detector"]


def test_the_callers_random_numbers_and_threads_are_left_alone(small_sample, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    state, threads, inside = torch.get_rng_state(), torch.get_num_threads(), set()
    options = {"settings": ["classifier.steps=2", "detector.steps=2", "methods=[]"], "out": tmp_path}
    reproduce("thumos14", small_sample, recipe=TINY, progress=lambda *_: inside.add(torch.get_num_threads()), **options)
    detect(tmp_path, FORMAT_1 / "clip.mp4")
    assert (torch.get_rng_state().equal(state), torch.get_num_threads(), inside) == (True, threads, {1})


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_falling_back_from_a_gpu_to_the_cpu_is_said(tmp_path, monkeypatch, caplog):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name, visible, said in (("cpu", "0", False), ("auto", "", False), ("auto", "0", True)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        with devices.computing(name):
            assert ("This runs on the CPU: there is a GPU" in caplog.text) == said


def test_the_default_weights_are_taken_at_one_revision_and_checked(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision: asked.append(revision) or __file__)
    with pytest.raises(InputError, match="not the published file"):
        imagenet.imagenet_file("timm/resnet50.a1_in1k")
    imagenet.imagenet_file("timm/resnet50.a1_in1k@v2")
    assert asked == ["767268603ca0cb0bfe326fa87277f19c419566ef", "v2"]


def test_the_first_weights_are_recorded_and_known_by_their_content(small_sample, tmp_path):
    def trained(name):
        tasks = set()
        settings = [f"detector.weights={tmp_path / name}", "classifier.steps=1", "detector.steps=1", "methods=[]"]
        options = {"settings": settings, "out": tmp_path / "run", "progress": lambda task, *_: tasks.add(task)}
        results = reproduce("thumos14", small_sample, recipe=TINY, **options).results
        assert results.provenance.imagenet_hash == hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        assert results.provenance.imagenet_hash[:12] in (tmp_path / "run/report.html").read_text()
        return sorted(task.split()[-1] for task in tasks if task.startswith("Training"))

    save_tensors(tmp_path / "a", networks("detector.stages=0").detector.backbone.state_dict())
    assert trained("a") == ["classifier", "detector"]
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert trained("b") == []
    save_tensors(tmp_path / "b", networks("detector.stages=0", seed=1).detector.backbone.state_dict())
    assert trained("b") == ["detector"]
