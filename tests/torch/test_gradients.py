import numpy as np
import pytest

torch = pytest.importorskip("torch")

from rankcore.torch.gradients import last_layer_gradients  # noqa: E402


def test_sketches_keep_the_inner_products_of_autograd():
    torch.manual_seed(0)
    inputs, targets = torch.randn(12, 5), torch.arange(12) % 3
    models = [
        torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.ReLU(), torch.nn.Linear(7, 3, bias=bias))
        for bias in (True, False)
    ]

    def gradient(model, row):
        loss = torch.nn.functional.cross_entropy(model(inputs[row]), targets[row])
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(model[-1].parameters()))])

    exact = np.array([torch.cat([gradient(model, row) for model in models]).numpy() for row in range(12)])
    data = torch.utils.data.TensorDataset(inputs, targets)
    sketches = [last_layer_gradients(models, data, dimensions=1024, batch_size=5, seed=seed) for seed in range(16)]
    products = np.mean([each @ each.T for each in sketches], 0)
    np.testing.assert_allclose(products, exact @ exact.T, atol=0.04 * products.max())

    with pytest.raises(ValueError, match=r"straight from an nn\.Linear"):
        last_layer_gradients([torch.nn.Sequential(models[0], torch.nn.Softmax(1))], data)
