"""PyTorch's modules, as models and as references."""

import copy
import gc
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import kernscope
from kernscope._torch import export

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)

GUIDE = Path(__file__).parents[2] / "docs/python.md"


class Block(nn.Module):
    """Its layers are hard to find: a batch norm is folded, and one activation runs twice, in place."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(4, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 4, 1)
        self.relu = nn.ReLU(inplace=True)
        self.dropout = nn.Dropout()
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        y = self.relu(self.norm(self.first(x)))
        y = self.second(self.dropout(y))
        y += x
        return self.relu(y)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))

    def forward(self, image):
        for block in self.blocks:
            image = block(image)
        logits = self.head(image.mean((2, 3)))
        return {"shares": (logits / 2).softmax(-1), "logits": logits}


class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        return tuple(self.model(*inputs).values())


IMAGE = torch.randn(2, 4, 5, 5, generator=torch.Generator().manual_seed(0))


def save(module, example, file, dynamo, **options):
    torch.onnx.export(copy.deepcopy(module).eval(), example, file, dynamo=dynamo, verbose=False, **options)
    return file


@pytest.fixture(scope="module", params=["dynamo", "torchscript"])
def dynamo(request):
    return request.param == "dynamo"


@pytest.fixture(scope="module")
def network_file(dynamo, tmp_path_factory):
    return save(Wrapper(Network()), (IMAGE,), tmp_path_factory.mktemp("export") / "model.onnx", dynamo)


def layers_of(diagnosis):
    return [finding.layer for finding in diagnosis.findings]


def test_each_kernel_names_its_line_of_the_source(device):
    network = Network()
    network.head.eval()
    report = kernscope.profile(network, (IMAGE,), device=device, seconds=0.01)
    lines = Path(__file__).read_text(encoding="utf-8").splitlines()
    code = {}
    for kernel in report.kernels:
        file, line = kernel.location.rsplit(":", 1)
        assert file == __file__
        code[kernel.module] = lines[int(line) - 1].strip()
    assert code["blocks.1.second"] == "y = self.second(self.dropout(y))"
    assert code["head.0"] == "logits = self.head(image.mean((2, 3)))"
    assert report.to_dict()["title"] == "Network"
    assert (network.training, network.blocks[0].dropout.training, network.head.training) == (
        True,
        True,
        False,
    )


class Nested(nn.Module):
    def forward(self, pair, unused, scale, *, bias):
        return (pair[0] - pair[1]) * scale + bias


@pytest.mark.parametrize(
    ("module", "example"),
    [
        (nn.Linear(5, 2), IMAGE),
        (nn.Linear(3, 2), (np.ones((1, 3)),)),
        (nn.Linear(3, 2).bfloat16(), (torch.ones(1, 3, dtype=torch.bfloat16, requires_grad=True),)),
        (Nested(), {"bias": IMAGE[0], "scale": 3, "pair": [IMAGE, 2 * IMAGE], "unused": IMAGE[0, 0]}),
    ],
    ids=["lone tensor", "array", "bf16", "keywords"],
)
def test_the_forms_of_an_example(module, example):
    diagnosis = kernscope.compare(module, example, against=module, device="cpu")
    assert diagnosis.passed, diagnosis


def test_a_module_that_is_too_large_for_one_file_leaves_nothing_behind(monkeypatch, tmp_path):
    monkeypatch.setattr(export, "_MAX_INLINE_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert kernscope.compare(nn.Linear(64, 64), (torch.ones(1, 64),), against="onnxruntime", device="cpu")
    gc.collect()
    assert list(tmp_path.glob("kernscope-*")) == []


def test_what_cannot_be_exported_or_called_says_why(network_file):
    class Branching(nn.Module):
        def forward(self, x):
            return x if x.sum().item() > 0 else -x

    with pytest.raises(kernscope.InvalidError, match="needs an example"):
        kernscope.profile(Network())
    with pytest.raises(kernscope.UnsupportedError, match="PyTorch cannot export Branching"):
        kernscope.profile(Branching(), (IMAGE,))
    with pytest.raises(kernscope.InvalidError, match="Nested cannot be called on the model's inputs"):
        kernscope.compare(network_file, against=Nested(), device="cpu")


def test_a_faithful_export_passes_layer_by_layer(network_file, device):
    for source in Network(), Wrapper(Network()):
        diagnosis = kernscope.compare(network_file, (IMAGE,), against=source, device=device)
        assert diagnosis.passed, diagnosis
        # Each block has two convolutions and two activations. Then come the head's three and the softmax.
        assert len(diagnosis.steps) == 12
        assert not any(layer._forward_hooks for layer in source.modules())


@pytest.mark.parametrize("layer", ["blocks.0.first", "blocks.1.second", "head.2"])
def test_only_the_layer_that_has_changed_since_is_named(network_file, layer):
    network = Network()
    with torch.no_grad():
        network.get_submodule(layer).weight.mul_(1.01)
    [found] = layers_of(kernscope.compare(network_file, against=network, device="cpu"))
    # A convolution and its batch norm are one node, under the name of either.
    assert found.replace("/", ".").replace("norm", "first").endswith(layer)


def test_a_difference_that_the_outputs_hide_is_found_and_a_rearrangement_is_none(tmp_path):
    class Step(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    module = nn.Sequential(nn.Linear(5, 5), nn.Softmax(-1))
    file = save(module, (IMAGE,), tmp_path / "model.onnx", dynamo=False)
    module[0].bias.data += 1
    assert layers_of(kernscope.compare(file, (IMAGE,), against=module, device="cpu")) == ["0"]

    # The same function, with the transposition on the other side of a layer's end.
    late = nn.Sequential(Step(lambda x: x.tanh()), Step(lambda x: x.transpose(2, 3).softmax(-1)))
    early = nn.Sequential(Step(lambda x: x.tanh().transpose(2, 3)), Step(lambda x: x.softmax(-1)))
    file = save(late, (IMAGE,), tmp_path / "model.onnx", dynamo=False)
    assert kernscope.compare(file, (IMAGE,), against=early, device="cpu")


def test_a_value_that_tracing_froze_is_found(tmp_path):
    class Rescale(nn.Module):
        def forward(self, x):
            return x / float(x.abs().max())

    module = nn.Sequential(nn.Linear(5, 5), Rescale(), nn.Linear(5, 5))
    file = save(module, (IMAGE,), tmp_path / "model.onnx", dynamo=False)
    assert kernscope.compare(file, (IMAGE,), against=module, device="cpu")
    assert layers_of(kernscope.compare(file, (3 * IMAGE,), against=module, device="cpu")) == ["1"]


def test_an_export_may_lack_the_wrapper_and_be_in_half_precision(dynamo, tmp_path):
    file = save(Network().half(), (IMAGE.half(),), tmp_path / "model.onnx", dynamo)
    image = IMAGE.half().numpy()
    diagnosis = kernscope.compare(file, (image,), against=Wrapper(Network()), device="cpu")
    assert diagnosis.passed, diagnosis
    assert len(diagnosis.steps) >= 12


@pytest.mark.parametrize("family", ["Bert", "Llama"])
def test_a_transformer_with_padding(family, dynamo, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=50, use_cache=False, initializer_range=0.2, **sizes
    )
    model = Wrapper(getattr(transformers, f"{family}Model")(config))
    example = (torch.randint(50, (2, 8)), (torch.arange(8) < torch.tensor([[8], [5]])).long())
    file = save(model, example, tmp_path / "model.onnx", dynamo)
    diagnosis = kernscope.compare(file, example, against=model, device="cpu")
    assert diagnosis.passed, diagnosis
    assert len(diagnosis.steps) > 20

    name = {"Bert": "encoder.layer.1.attention.self.key", "Llama": "layers.1.self_attn.k_proj"}[family]
    with torch.no_grad():
        model.model.get_submodule(name).weight.neg_()
    [found] = layers_of(kernscope.compare(file, example, against=model, device="cpu"))
    assert found.replace("/", ".").endswith(name)


def test_the_guides_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(
        r"^```python torch\n(.*?)^```", GUIDE.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    exec(example, {"kernscope": kernscope})
