"""LightningDataModules that serve batches from tensors in memory."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "arrays": ["Arrays"],
        "generated": ["Circles", "Moons", "Spirals", "Xor"],
        "image_folder": ["ImageFolder"],
        "images": ["CIFAR10", "KMNIST", "MNIST", "FashionMNIST"],
        "module": ["TensorDataModule"],
        "splits": ["Dataset", "Rows"],
        "table.module": ["Table"],
    },
)
