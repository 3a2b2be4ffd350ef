import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from ultralytics.nn.modules import Conv, DWConv

from yolograft.blocks import DSConv, GCBlock

from support import as_if_trained, count, error

OPTIONS = {"paths": st.integers(1, 5), "pointwise_depth": st.integers(0, 4)}


def correlated(channels):
    """Like a feature map, and unlike noise: neighbouring pixels and channels move together."""
    smooth = nn.functional.interpolate(torch.randn(8, 3, 6, 6), size=(17, 20), mode="bilinear")
    return nn.Conv2d(3, channels, 1)(smooth).detach() + 0.2 * torch.randn(8, channels, 17, 20)


@settings(max_examples=40)
@given(
    out_channels=st.sampled_from([8, 12]),
    stride=st.integers(1, 3),
    groups=st.sampled_from([1, 2, 4]),
    padding_mode=st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
    **OPTIONS,
)
def test_any_form_folds_to_one_3x3(out_channels, groups, **options):
    x = correlated(8).double()
    block = as_if_trained(GCBlock(8, out_channels, groups=groups, **options).double(), x)
    expected = block(x)
    block.reparameterize()
    assert error(block(x), expected) < 1e-12
    assert list(block.state_dict()) == ["reparam_3x3.weight", "reparam_3x3.bias"]
    assert count(block) == out_channels * (9 * 8 // groups + 1)


@pytest.mark.parametrize(
    ("make_old", "options"),
    [
        (lambda: Conv(8, 16, 3, 2), {"stride": 2}),
        (lambda: Conv(8, 8, 1), {}),
        (lambda: Conv(8, 16, 3, g=4), {"groups": 4}),
        (lambda: Conv(8, 16, 3, g=4), {"groups": 2}),
        (lambda: DWConv(8, 8, 3), {}),
        (lambda: DSConv(8, 16, 3, 2), {"stride": 2, "paths": 4}),
    ],
)
def test_starts_as_a_trained_convolution_in_inference_and_in_training(make_old, options):
    x = correlated(8)
    old = as_if_trained(make_old(), x)
    new = GCBlock(8, old.bn.num_features, **options).eval()
    assert new.start_from(old, x)
    assert error(new(x), old(x)) < 1e-5
    other_batch = 1.5 * x[:4]
    assert error(new.train()(other_batch), old.train()(other_batch)) < 1e-3


@settings(max_examples=25)
@given(before=st.fixed_dictionaries(OPTIONS), after=st.fixed_dictionaries(OPTIONS))
def test_any_change_of_paths_keeps_the_function(before, after):
    x = correlated(8)
    old, new = as_if_trained(GCBlock(8, 8, **before), x), GCBlock(8, 8, **after).eval()
    assert new.start_from(old, x[:4])
    assert error(new(x), old(x)) < 1e-5
    assert error(new.train()(x), old.train()(x)) < 0.1  # the paths' correlation is an estimate


def test_silent_paths_get_gradient_and_diverge():
    x = correlated(8)
    block = GCBlock(8, 8, paths=3)
    block.start_from(as_if_trained(Conv(8, 8, 3), x), x)
    optimizer, target = torch.optim.SGD(block.parameters(), 0.1), torch.randn(8, 8, 17, 20)
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.mse_loss(block(x), target).backward()
        optimizer.step()
    assert all(parameter.grad.any() for name, parameter in block.named_parameters() if name.endswith("weight"))
    second, third = (path.affine().kernel.flatten() for path in (block.path_3x3_2, block.path_3x3_3))
    assert min(second.norm(), third.norm()) > 1e-3
    assert torch.cosine_similarity(second, third, dim=0).abs() < 0.9


def test_refuses_a_layer_that_it_cannot_be():
    assert not GCBlock(8, 8).start_from(Conv(8, 8, 5), torch.randn(1, 8, 8, 8))


def test_has_no_strided_1x1_to_corrupt_the_heap():
    convs = [part for part in GCBlock(3, 16, stride=2).modules() if isinstance(part, nn.Conv2d)]
    assert {conv.stride for conv in convs if conv.kernel_size == (1, 1)} == {(1, 1)}


@pytest.mark.parametrize("options", [{"paths": 0}, {"pointwise_depth": 5}, {"kernel_size": 5}])
def test_refuses_impossible_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        GCBlock(8, 8, **options)
