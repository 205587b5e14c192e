"""Compiles an ONNX model to native code, once per machine, and calls it."""

from onnx2cpp._compile import compile
from onnx2cpp._difference import Difference, first_difference
from onnx2cpp._model import Model
from onnx2cpp._native import Error
from onnx2cpp._ports import Port

__all__ = ["Difference", "Error", "Model", "Port", "compile", "first_difference"]
