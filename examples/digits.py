"""Trains a small convolutional network on scikit-learn's 8 by 8 images of digits, and tests it on a quarter of them."""

import argparse
import itertools
import math

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import onefold as of
from onefold import Tensor

Arrays = dict[str, Tensor]

CHANNELS = (1, 16, 32, 64)
CLASSES = 10
BATCH = 64
PEAK_RATE = 0.01


def initial(key: Tensor) -> tuple[Arrays, Arrays]:
    """The parameters, and the running statistics of the batch norms."""
    params = {"head": of.zeros((CLASSES, CHANNELS[-1])), "head_bias": of.zeros(CLASSES)}
    statistics: Arrays = {}
    for i, (before, after) in enumerate(itertools.pairwise(CHANNELS)):
        kernel = of.random.normal(of.random.fold_in(key, i), (after, before, 3, 3)) * math.sqrt(2 / (9 * before))
        params |= {f"kernel{i}": kernel, f"scale{i}": of.ones(after), f"shift{i}": of.zeros(after)}
        statistics |= {f"mean{i}": of.zeros(after), f"variance{i}": of.ones(after)}
    return params, statistics


def logits_of(params: Arrays, statistics: Arrays, x: Tensor, training: bool = False) -> Tensor:
    for i in range(len(CHANNELS) - 1):
        x = of.conv2d(x, params[f"kernel{i}"], padding="same")
        running = statistics[f"mean{i}"], statistics[f"variance{i}"]
        x = of.relu(of.batch_norm(x, *running, params[f"scale{i}"], params[f"shift{i}"], training))
        if i == 1:
            x = of.max_pool2d(x, 2)
    return of.linear(of.mean(x, axis=(2, 3)), params["head"], params["head_bias"])


@of.compile
def train_step(
    params: Arrays, statistics: Arrays, optimizer: of.optim.AdamW, images: Tensor, labels: Tensor, rate: float
) -> Tensor:
    """Updates the first three arguments in place, and returns the loss. A new rate compiles nothing."""

    def loss_of(params: Arrays) -> Tensor:
        return of.cross_entropy(logits_of(params, statistics, images, training=True), labels, label_smoothing=0.1)

    result: tuple[Tensor, Arrays] = of.value_and_grad(loss_of)(params)
    loss, grads = result
    optimizer.step(params, grads, lr=rate)
    return loss


def train(images: Tensor, labels: Tensor, epochs: int, seed: int) -> tuple[Arrays, Arrays]:
    key_of_weights, key_of_order = of.random.split(of.random.key(seed), 2)
    params, statistics = initial(key_of_weights)
    optimizer = of.optim.AdamW.init(params)
    batches = len(labels) // BATCH
    with tqdm(total=epochs * batches, desc="training", unit="batch") as progress:
        for epoch in range(epochs):
            order = of.random.permutation(of.random.fold_in(key_of_order, epoch), len(labels))
            for batch in range(batches):
                chosen = order[batch * BATCH : (batch + 1) * BATCH]
                rate = PEAK_RATE * (1 - (epoch + batch / batches) / epochs)
                loss = train_step(params, statistics, optimizer, images[chosen], labels[chosen], rate)
                progress.update()
            progress.set_postfix(loss=f"{float(loss):.3f}")
    return params, statistics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=12, help="passes over the images (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the weights and the order (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error(f"--epochs must be at least 1, got {arguments.epochs}")

    digits = load_digits()
    pixels = digits.images[:, None].astype(np.float32) / 16
    parts = train_test_split(pixels, digits.target, test_size=0.25, stratify=digits.target, random_state=0)
    images, held_out_images, labels, held_out_labels = map(of.asarray, parts)
    params, statistics = train(images, labels, arguments.epochs, arguments.seed)

    right = int(of.sum(of.argmax(logits_of(params, statistics, held_out_images), axis=1) == held_out_labels))
    print(f"{right} of {len(held_out_labels)} held-out digits are right: {right / len(held_out_labels):.1%}")


if __name__ == "__main__":
    main()
