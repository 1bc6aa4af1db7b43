"""The back end under DistributedDataParallel, in two processes on loopback."""

import os
from datetime import timedelta

import pytest
import torch
from torch import distributed, nn

pytestmark = pytest.mark.peers

WORKERS = 2


class Network(nn.Module):
    """Its middle layer fills a bucket."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 600), nn.GELU(), nn.Linear(600, 600), nn.LayerNorm(600))
        self.head = nn.Linear(600, 1)

    def forward(self, x):
        return self.head(self.layers(x))


def trained(wrap, rows):
    torch.manual_seed(0)
    model = Network()
    wrapped, optimiser = wrap(model), torch.optim.SGD(model.parameters(), 0.001)
    for batch in torch.randn(3, 8, 5)[:, rows]:
        optimiser.zero_grad()
        (wrapped(batch[:, :4]) - batch[:, 4:]).square().mean().backward()
        optimiser.step()
    return model.state_dict()


def work(rank, folder):
    import onefold.torch

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = distributed.FileStore(str(folder / "store"), WORKERS)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=WORKERS, timeout=timedelta(minutes=2))
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return onefold.torch.backend(graph, inputs, options={"strict": True})

    def wrap(model):
        return torch.compile(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1), backend=backend)

    torch.save((trained(wrap, slice(rank, None, WORKERS)), len(graphs)), folder / f"{rank}.pt")
    distributed.destroy_process_group()


def test_two_processes_train_to_the_weights_of_one(tmp_path):
    torch.multiprocessing.spawn(work, (tmp_path,), WORKERS)
    expected = trained(lambda model: model, slice(None))
    for rank in range(WORKERS):
        weights, graphs = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(weights, expected)
        assert graphs > 1  # PyTorch cuts the graph at the ends of its buckets
