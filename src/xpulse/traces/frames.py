"""What a frame of a stack is, and whose code it belongs to."""

import re
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from xpulse.traces.arrays import Mask
from xpulse.traces.families import family_of
from xpulse.traces.kernel_names import short_name


class Layer(IntEnum):
    """The page colours by these numbers. Of two spans with equal times, the lower layer is the outer one."""

    GROUP = 0  # a thread, or another heading of ours
    ANNOTATION = 1
    USER = 2
    FRAMEWORK = 3  # PyTorch and what is built on it
    LIBRARY = 4  # any other installed code, and built-in functions
    OPERATOR = 5
    RUNTIME = 6
    KERNEL = 7
    COMMUNICATION = 8
    COPY = 9


class Frame(NamedTuple):
    name: str
    layer: Layer


class Source(NamedTuple):
    function: str
    file: str
    line: int


NO_LAUNCH = Frame("[no recorded launch]", Layer.GROUP)
NO_STACK = Frame("[outside any span]", Layer.GROUP)
SMALLER = Frame("[smaller frames]", Layer.GROUP)
MAIN_THREAD = Frame("[main thread]", Layer.GROUP)
BACKWARD_THREAD = Frame("[backward thread]", Layer.GROUP)
WORKER_THREADS = Frame("[worker threads]", Layer.GROUP)
BACKGROUND_THREADS = Frame("[background threads]", Layer.GROUP)
GARBAGE_COLLECTION = Frame("Python GC", Layer.LIBRARY)

# The profiler cuts sys.path off file names, so an installed package is known only by its first folder.
_FRAMEWORKS = re.compile(
    r"(torch\w*|functorch|triton\w*|transformers|accelerate|deepspeed|megatron|mindspeed\w*|apex|vllm\w*|sglang|"
    r"sgl_kernel|flashinfer|flash_attn\w*|aiter|xformers|peft|trl|diffusers|timm|lightning\w*|pytorch_lightning|"
    r"transformer_engine|bitsandbytes|fairscale|colossalai|composer|mmengine|mmcv|fbgemm_gpu|einops|liger_kernel|"
    r"tensorrt_llm|deep_ep|deep_gemm|importlib|xpulse)/"
)
_LIBRARIES = re.compile(
    r"(numpy|scipy|pandas|pyarrow|sklearn|PIL|cv2|albumentations|librosa|tokenizers|sentencepiece|tiktoken|"
    r"safetensors|huggingface_hub|webdataset|fsspec|tqdm|rich|wandb|swanlab|mlflow|tensorboard\w*|yaml|omegaconf|"
    r"hydra|click|typer|fire|absl|ray|zmq|msgspec|pydantic\w*|requests|urllib3|psutil|filelock|packaging|sympy|mpmath|"
    r"networkx|jinja2|google|grpc|uvloop|uvicorn|fastapi|starlette|anyio|IPython|ipykernel|tornado|traitlets|"
    r"_pytest|pluggy|loguru|regex|dill|cloudpickle|optree|matplotlib|setuptools|_distutils_hack|"
    r"asyncio|collections|concurrent|ctypes|email|encodings|html|http|json|logging|multiprocessing|pathlib|re|"
    r"sqlite3|sysconfig|unittest|urllib|xml|zipfile)/"
    r"|datasets/(arrow_|iterable_dataset|formatting/|features/|table|utils/)|(typing_extensions|six|ipykernel_\w+)\.py"
)
_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python\d[\d.]*t?|Lib)/")
_GENERATED = re.compile(r"torchinductor_|torch_compile_cache|^<eval_with_key|^<frozen importlib|^<xpulse")
_MADE_BY_EXEC = re.compile(r"[<_].*|launcher|dynamic_func")  # by dataclasses, multiprocessing and Triton
_OURS = re.compile(r"/src/xpulse/|/xpulse/capture/")
_SOURCE = re.compile(r"(.+)\((-?\d{1,9})\): (.*)", re.DOTALL)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# An unescaped Windows path such as `torch\nn\functional.py` is valid JSON, and decodes to control characters.
_BACKSLASHES = str.maketrans({"\\": "/", "\b": "/b", "\f": "/f", "\n": "/n", "\r": "/r", "\t": "/t"})


def source_of(frame: Frame) -> Source | None:
    found = _SOURCE.fullmatch(frame.name) if Layer.USER <= frame.layer <= Layer.LIBRARY else None
    return Source(found[3], found[1], int(found[2])) if found else None


def python_frame(name: str) -> Frame:
    """From the profiler's `file.py(12): function`, `<built-in function f>` or `nn.Module: Linear_0`."""
    if found := _SOURCE.fullmatch(name):
        return source_frame(found[3], found[1], int(found[2]))
    if name.startswith("nn.Module: "):
        return Frame(name, Layer.FRAMEWORK)
    return Frame(_ADDRESS.sub("", name), Layer.LIBRARY)


def source_frame(function: str, file: str, line: int) -> Frame:
    file = file.translate(_BACKSLASHES)
    layer = _owner(file)
    if file == "<string>" and not _MADE_BY_EXEC.fullmatch(function):  # `python -c`
        layer = Layer.USER
    return Frame(f"{file}({line}): {function}", layer)


def device_frame(prefix: str, name: str) -> Frame:
    if name.startswith(("Memcpy", "Memset")):
        return Frame(f"{prefix}:{name}", Layer.COPY)
    return Frame(f"{prefix}:{name}", Layer.COMMUNICATION if family_of(name).id == "communication" else Layer.KERNEL)


def short_label(frame: Frame) -> str | None:
    """For a kernel that has a shorter name than the recorded one."""
    if frame.layer not in (Layer.KERNEL, Layer.COMMUNICATION):
        return None
    prefix, _, name = frame.name.partition(":")
    return None if short_name(name) == name else f"{prefix}:{short_name(name)}"


def where(frames: Sequence[Frame], test: Callable[[Frame], object]) -> Mask:
    return np.fromiter((bool(test(frame)) for frame in frames), np.bool_, len(frames))


def named(frames: Sequence[Frame], pattern: re.Pattern[str]) -> Mask:
    """Which host frames match."""
    return where(frames, lambda frame: frame.layer < Layer.KERNEL and pattern.search(frame.name))


@lru_cache(maxsize=1 << 14)
def _owner(file: str) -> Layer:
    installed = _INSTALLED.match(file)
    inner = file[installed.end() :] if installed else file
    if _FRAMEWORKS.match(inner) or _GENERATED.search(file) or _OURS.search(file):
        return Layer.FRAMEWORK
    if installed or _LIBRARIES.match(inner) or inner.removesuffix(".py") in sys.stdlib_module_names:
        return Layer.LIBRARY
    return Layer.LIBRARY if file.startswith("<") and not file.startswith(("<stdin", "<ipython")) else Layer.USER
