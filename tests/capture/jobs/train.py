"""A small deterministic PyTorch job. Each step prints its number, its loss to the last bit, whether a profiler is on,
and its wall and CPU time."""

import argparse
import contextlib
import gc
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

HISTORY = []
TERMINATED = 42


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def decode_sample():
    time.sleep(0.004)


def count_tokens(rounds=150_000):
    total = 0
    for number in range(rounds):
        total = (total * 7 + number) % 1009
    return total


def chatter():
    for number in range(20_000):
        abs(number)


def tidy_up():
    gc.collect()


def keep_outputs(outputs):
    HISTORY.append(outputs.detach().repeat(64, 1))


def wait_for_ever():
    threading.Event().wait()


def dawdle():
    time.sleep(0.04)


def annotate():
    for _ in range(20):
        with torch.autograd.profiler.record_function(f"brief {time.monotonic_ns()}"):
            time.sleep(0.002)


def hold_a_range():
    if not HISTORY and torch.autograd.profiler._is_profiler_enabled:
        HISTORY.append(torch.ops.profiler._record_function_enter_new("held"))


class Samples(torch.utils.data.Dataset):
    def __init__(self, options):
        self.is_slow, self.width, self.count = options.fault == "slow-loader", options.width, options.epoch * 8

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if self.is_slow:
            decode_sample()
        return torch.sin(torch.arange(self.width) * (index + 1.0)), index % 10


class Model(nn.Module):
    def __init__(self, options):
        super().__init__()
        width, self.recomputes = options.width, options.checkpoint
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(width)) for _ in range(3)
        )
        self.head = nn.Linear(width, 10)

    def forward(self, values):
        for block in self.blocks:
            values = values + (checkpoint(block, values, use_reentrant=False) if self.recomputes else block(values))
        return self.head(values)


class Transformer(nn.Module):
    def __init__(self, options):
        super().__init__()
        layer = nn.TransformerEncoderLayer(options.width, 4, 4 * options.width, batch_first=True)
        self.positions = nn.Parameter(torch.randn(32, options.width))
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(options.width, 10)

    def forward(self, values):
        return self.head(self.encoder(values[:, None] * self.positions).mean(1))


def train_step(model, optimizer, batch, options):
    outputs = model(batch[0].to(options.device))
    loss = nn.functional.cross_entropy(outputs, batch[1].to(options.device))
    if options.fault == "memory-leak":
        keep_outputs(outputs.repeat(1, 13))
    if optimizer:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def train(options):
    torch.manual_seed(0)
    model = (Transformer if options.transformer else Model)(options)
    model.to(options.device).requires_grad_(not options.inference)
    optimizer = None if options.inference else torch.optim.AdamW(model.parameters())
    if dist.is_initialized():
        model = nn.parallel.DistributedDataParallel(model)
    if options.compile:
        model = torch.compile(model, backend="aot_eager")
    workers = {"num_workers": options.workers, "multiprocessing_context": "fork"} if options.workers else {}
    loader = torch.utils.data.DataLoader(Samples(options), 8, shuffle=True, **workers)
    batches = (batch for _ in range(options.steps) for batch in loader)
    faults = {"python-hotspot": count_tokens, "gc-pauses": tidy_up, "chatter": chatter, "straggle": dawdle}
    faults |= {"annotate": annotate, "hold-a-range": hold_a_range}
    for step in range(1, options.steps + 1):
        began, began_cpu = time.perf_counter(), time.thread_time()
        if options.fault in faults:
            faults[options.fault]()
        if options.fault == "hang" and step == 3:
            wait_for_ever()
        loss = train_step(model, optimizer, next(batches), options)
        is_profiled = torch._C._autograd._profiler_enabled() or sys.getprofile() is not options.hook
        say("step", step, loss.hex(), int(is_profiled), time.perf_counter() - began, time.thread_time() - began_cpu)
        if options.own_profiler == "when-profiled" and is_profiled:
            with torch.autograd.profiler.profile(use_kineto=True) as own:
                train_step(model, optimizer, next(batches), options)
            say("own profiler saw", len(own.function_events))
        if options.exit_when_profiled and is_profiled:
            sys.exit(0)
        if options.pause:
            time.sleep(options.pause)


def terminate_on_entering(function):
    """Python runs a signal's handler as a function begins, so this is the signal that arrives just then."""

    def on_call(frame, *_):
        if frame.f_code.co_filename.startswith("<xpulse") and frame.f_code.co_name == function:
            signal.raise_signal(signal.SIGTERM)

    sys.settrace(on_call)


def surroundings(options):
    if options.own_profiler == "running":
        return torch.autograd.profiler.profile(use_kineto=True)
    if options.own_profiler == "waiting":
        return torch.profiler.profile(schedule=torch.profiler.schedule(wait=5, warmup=1, active=1))
    return contextlib.nullcontext()


def parse_options():
    parser = argparse.ArgumentParser()
    kinds = ("transformer", "checkpoint", "compile", "inference")
    for flag in (*kinds, "off-main-thread", "exit-when-profiled", "profile-hook"):
        parser.add_argument(f"--{flag}", action="store_true")
    defaults = {"steps": 10**6, "width": 64, "epoch": 10_000, "workers": 0, "pause": 0.0, "device": "cpu"}
    defaults.update(dict.fromkeys(("fault", "own-profiler", "import-first", "store", "terminate-in"), ""))
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    torch.set_num_threads(1)
    if options.import_first:
        __import__(options.import_first)
    if "RANK" in os.environ:
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        dist.init_process_group("gloo", f"file://{options.store}", rank=rank, world_size=size)
        options.fault = options.fault if rank == size - 1 else ""
    options.hook = (lambda *_: None) if options.profile_hook else None
    sys.setprofile(options.hook)
    if options.terminate_in:
        terminate_on_entering(options.terminate_in)
    try:
        with surroundings(options):
            if options.off_main_thread:
                worker = threading.Thread(target=train, args=(options,), daemon=True)
                worker.start()
                worker.join()
            else:
                train(options)
    finally:
        say("cleaned up")


if __name__ == "__main__":
    main()
