import pytest
import torch
from torch import nn

from mlplab.models import ApiMLP, ScratchMLP, layer_shapes, parse_hidden_sizes
from mlplab.models.activations import ACTIVATIONS
from mlplab.models.layers import count_parameters


@pytest.mark.parametrize(
    ("spelt", "sizes"),
    [([256, 128], (256, 128)), ("256x128", (256, 128)), (256, (256,)), ("256", (256,)), ([], ())],
)
def test_hidden_sizes_in_every_spelling(spelt, sizes):
    assert parse_hidden_sizes(spelt) == sizes


@pytest.mark.parametrize("spelt", [0, -4, [8, 0], "8x", "8x0", "", 2.5, True, None, [[8]], "wide"])
def test_bad_hidden_sizes(spelt):
    with pytest.raises(ValueError, match="whole numbers of at least 1"):
        parse_hidden_sizes(spelt)


def test_shapes_chain_at_any_depth():
    assert layer_shapes(2, [4, 3, 2, 2], 1) == [(4, 2), (3, 4), (2, 3), (2, 2), (1, 2)]
    assert layer_shapes(784, [], 10) == [(10, 784)]


@pytest.mark.parametrize("norm", ["none", "layer"])
@pytest.mark.parametrize("hidden", [[], [5], [7, 1, 4]])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_two_models_agree_in_outputs_and_gradients(activation, hidden, norm):
    options = {"activation": activation, "norm": norm, "dropout": 0.3, "bias_init": "uniform"}
    api, scratch = (
        ApiMLP(6, 3, hidden, **options).double(),
        ScratchMLP(6, 3, hidden, **options).double(),
    )
    scratch.load_state_dict(api.state_dict())
    x = torch.randn(9, 2, 3, dtype=torch.float64)
    found = []
    for model in (api, scratch):
        torch.manual_seed(0)
        outputs = model(x)
        outputs.sin().sum().backward()
        found.append((outputs, {name: p.grad for name, p in model.named_parameters()}))
    torch.testing.assert_close(*found, rtol=1e-10, atol=1e-12)
    assert sum(p.numel() for p in api.parameters()) == count_parameters(scratch.layers)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_form_of_an_activation_is_right_at_the_extremes(name):
    sizes = torch.tensor([0, 1e-30, 1e-4, 0.3, 3, 20, 100, 1e4, 1e30])
    x = torch.cat([sizes, -sizes]).requires_grad_()
    forms = ACTIVATIONS[name]
    expected = forms.module().double()(x.double()).float()
    found = forms.by_hand(x)
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-12)
    gradients = [torch.autograd.grad(y.sum(), x) for y in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "std"),
    [
        ({"init": "normal"}, 0.01),
        ({"init": "kaiming"}, (2 / 400) ** 0.5),
        ({"init": "xavier"}, (2 / 600) ** 0.5),
        ({"activation": "relu"}, (2 / 400) ** 0.5),
        ({"activation": "tanh"}, (2 / 600) ** 0.5),
    ],
)
def test_inits(options, std):
    layer = ApiMLP(400, 2, 200, seed=0, **options).linear0
    assert layer.weight.std().item() == pytest.approx(std, rel=0.02)
    assert not layer.bias.any()


def test_ones_sets_biases_too_and_shares_no_storage():
    parameters = list(ScratchMLP(2, 1, [3, 3, 3], init="ones").parameters())
    assert all((p == 1).all() for p in parameters)
    assert len({p.untyped_storage().data_ptr() for p in parameters}) == 8


def test_the_api_model_is_a_sequential_that_can_be_sliced():
    model = ApiMLP(4, 2, [3])
    assert isinstance(model, nn.Sequential)
    assert model[:-1](torch.zeros(5, 4)).shape == (5, 3)


@pytest.mark.parametrize("model", [ApiMLP, ScratchMLP])
@pytest.mark.parametrize("key", ["activation", "init", "bias_init", "norm"])
def test_an_unknown_name_lists_the_choices(model, key):
    with pytest.raises(ValueError, match=f"unknown {key} 'nope': choose from"):
        model(2, 2, **{key: "nope"})
