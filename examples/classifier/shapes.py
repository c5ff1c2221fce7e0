"""Draws noisy discs, rings, squares and crosses: python3 shapes.py OUT.npz COUNT SEED"""

import argparse

import numpy as np

SIDE = 16


def draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(seed)
    labels = generator.integers(0, 4, count)
    centres = generator.uniform(5, SIDE - 6, (2, count, 1, 1))
    radius = generator.uniform(3, 5, (count, 1, 1))
    y, x = np.abs(np.indices((SIDE, SIDE))[:, None] - centres) / radius
    disc, square = np.hypot(x, y) < 1, np.maximum(x, y) < 1
    shapes = np.stack([disc, disc & (np.hypot(x, y) > 0.5), square, square & (np.fmin(x, y) < 0.3)])
    images = 64 + 128 * shapes[labels, np.arange(count)] + generator.normal(0, 40, disc.shape)
    return images.clip(0, 255).astype(np.uint8), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("count", type=int)
    parser.add_argument("seed", type=int)
    given = parser.parse_args()
    images, labels = draw(given.count, given.seed)
    np.savez(given.output, images=images, labels=labels)


if __name__ == "__main__":
    main()
