"""The receiver on device data, beside torch.compile. Each contender is a CUDA graph, replayed and awaited."""

import ctypes
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from bench.gpu.programs import build, generate
from bench.gpu.torch_model import Feeds, TorchModel


def make_feeds(blocks: int) -> Feeds:
    random = np.random.default_rng(0)
    return {
        "rx_slot": random.normal(size=(1, 12 * blocks, 13, 1, 2)).astype(np.float32),
        "h_hat": random.normal(size=(1, 18 * blocks, 1, 1, 2)).astype(np.float32),
        "active_dmrs_ports": np.ones((1, 1), np.float32),
        "dmrs_ofdm_pos": np.array([[2, 7, 11]], np.int32),
        "dmrs_subcarrier_pos": np.arange(0, 12, 2, dtype=np.int32)[None],
    }


class Contender:
    def __init__(self, name: str, call: Callable[[], Any]) -> None:
        self.name = name
        self.times: list[float] = []
        self._call = call  # It owns tensors that the graph reads.
        for _ in range(3):
            call()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._output = call()

    def replay(self) -> float:
        start = time.perf_counter()
        self._graph.replay()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def error(self, expected: Any) -> float:
        self._output.fill_(float("nan"))
        self.replay()
        return float(np.linalg.norm(self._output.float().cpu().numpy() - expected) / np.linalg.norm(expected))

    def kernels(self) -> list[Any]:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self.replay()
        return [event for event in profile.events() if event.device_type.name == "CUDA"]


def build_ours(model: Path, folder: Path, precision: str) -> Any:
    generate(model, folder / precision / "receiver.hxx", "--precision", precision, "--backend", "cuda")
    flags = ["--shared", "-Xcompiler=-fPIC", "-Xlinker=--wrap=cudaMalloc,--wrap=cudaHostAlloc"]
    library = ctypes.CDLL(str(build("receiver.cu", folder / precision / "receiver.so", *flags)))
    library.session_bytes.restype = ctypes.c_size_t
    return library


def ours(name: str, library: Any, feeds: Feeds, shape: tuple[int, ...]) -> Contender:
    tensors = [*(torch.from_numpy(feed).cuda() for feed in feeds.values()), torch.empty(shape, device="cuda")]

    def call() -> Any:
        words = [torch.cuda.current_stream().cuda_stream, feeds["rx_slot"].shape[1], feeds["h_hat"].shape[1]]
        library.enqueue_receiver(*map(ctypes.c_size_t, words + [tensor.data_ptr() for tensor in tensors]))
        return tensors[-1]

    return Contender(name, call)


def compiled_peer(model: Path, feeds: Feeds, precision: str) -> Contender:
    half = precision == "fp16"
    peer = TorchModel(onnx.load(model), feeds, torch.half if half else torch.float)
    traced = make_fx(lambda *inputs: peer(*inputs))(*peer.inputs)
    compiled = torch.compile(traced, mode="max-autotune-no-cudagraphs" if half else None)
    return Contender(f"torch.compile, {'fp16' if half else 'TF32'}", lambda: compiled(*peer.inputs))


def race(contenders: list[Contender], expected: Any) -> None:
    """Ratios are over the first."""
    errors = [contender.error(expected) for contender in contenders]
    if not all(error < 1e-2 for error in errors):
        raise SystemExit(f"the outputs don't agree with ONNX Runtime's: relative errors {errors}")
    for _ in range(10):
        for contender in contenders:
            contender.times += [contender.replay() for _ in range(100)]
    for contender, error in zip(contenders, errors):
        median, slow = statistics.median(contender.times), statistics.quantiles(contender.times, n=100)[-1]
        ratio = statistics.median(contenders[0].times) / median
        times = f"p50 {median * 1e6:7.1f}  p99 {slow * 1e6:7.1f} us  {ratio:5.2f}x"
        print(f"  {contender.name:24} {times}  relative error {error:.1e}", flush=True)


def compare(model: Path, folder: Path) -> None:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    reference = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    with ThreadPoolExecutor() as pool:
        builds = {
            precision: pool.submit(build_ours, model, folder, precision) for precision in ("fp16", "fp32")
        }
    raced = []
    for blocks in (24, 106, 273):
        print(f"The receiver at {blocks} PRBs", flush=True)
        feeds = make_feeds(blocks)
        expected = reference.run(None, feeds)[0]
        for precision, library in builds.items():
            contenders = [compiled_peer(model, feeds, precision)] if blocks == 24 else []
            contenders.append(ours(f"onnx2cpp, {precision}", library.result(), feeds, expected.shape))
            race(contenders, expected)
            sizes = (ctypes.c_size_t(feeds[name].shape[1]) for name in ("rx_slot", "h_hat"))
            print(f"    a session takes {library.result().session_bytes(*sizes) / 1e6:.1f} MB", flush=True)
            raced += contenders if blocks == 24 else []
    # The profiler slows later launches, so it comes last.
    print("Kernels: " + "; ".join(f"{contender.name} {len(contender.kernels())}" for contender in raced))
