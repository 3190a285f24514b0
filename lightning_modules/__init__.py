"""LightningModules that train any backbone, normally or adversarially."""

from .adversarial import AdversarialClassifier
from .classifier import Classifier

__all__ = ["AdversarialClassifier", "Classifier"]
