"""`%load_ext xpulse` in a real Jupyter kernel."""

import os
import subprocess
import sys

import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

from tests.runs.printing import nan_steps, steps
from tests.standins.drivers import Nvml
from tests.traces.recordings import training

# The part of transformers that the extension listens to, with the same names.
TRAINER = """
import sys, types
from types import SimpleNamespace as Bag

class CallbackHandler:
    train_dataloader = Bag(dataset=range(320))
    def call_event(self, event, args, state, control, **options):
        return control

sys.modules["transformers.trainer_callback"] = types.ModuleType("trainer_callback")
sys.modules["transformers.trainer_callback"].CallbackHandler = CallbackHandler
args = Bag(per_device_train_batch_size=2, train_batch_size=2, gradient_accumulation_steps=4, world_size=1, n_gpu=1,
           learning_rate=2e-4, lr_scheduler_type="constant")
state, handler = Bag(max_steps=40, num_train_epochs=1, log_history=[]), CallbackHandler()
handler.call_event("on_train_begin", args, state, None)
display("a progress bar")
for step in range(1, 41):
    assert handler.call_event("on_step_end", args, state, "control") == "control"
    state.log_history.append({"loss": 3 - step / 20, "step": step})
    handler.call_event("on_log", args, state, None, logs={})
"""


class Kernel:
    def __init__(self, client):
        self.client = client

    def start(self, code):
        self.request, self.messages = self.client.execute(code), []

    def until(self, is_wanted):
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            if message["parent_header"].get("msg_id") == self.request:
                self.messages.append(message)
                if is_wanted(message["content"]):
                    return message["content"]

    def finish(self):
        self.until(lambda content: content.get("execution_state") == "idle")
        # ipykernel 7 can overlook a request that arrives while it sends the reply to the one before.
        while self.client.get_shell_msg(timeout=60)["parent_header"].get("msg_id") != self.request:
            pass
        return [one["content"]["data"] for one in self.messages if "data-xpulse-verdict" in html_of(one["content"])]

    def run(self, code):
        self.start(code)
        return self.finish()

    def of_type(self, kind):
        return [one["content"] for one in self.messages if one["msg_type"] == kind]


def html_of(content):
    return content.get("data", {}).get("text/html", "")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    driver = Nvml(folder / "driver", cards=2)
    manager = KernelManager(connection_file=str(folder / "connection.json"))
    manager._kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    manager.start_kernel(env={**os.environ, **driver.environment, "IPYTHONDIR": str(folder)}, cwd=str(folder))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        driver.set(pid=manager.provisioner.pid)
        kernel = Kernel(client)
        kernel.run("%load_ext xpulse")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_verdict_loss_and_memory_show_while_the_cell_runs(kernel):
    kernel.start(f"print({steps(1, 30)!r}, end=''); input(); print({nan_steps(31, 40)!r}, end='')")
    live = html_of(kernel.until(lambda content: "Card 0 memory" in html_of(content)))
    assert 'data-xpulse-verdict="healthy"' in live and "<polyline" in live and "Card 1" not in live
    kernel.client.get_stdin_msg(timeout=60)
    kernel.client.input("")
    assert kernel.finish()[-1]["text/plain"].startswith("Sick: The loss is NaN")
    assert len(kernel.of_type("display_data")) == 1
    assert "".join(one["text"] for one in kernel.of_type("stream")) == steps(1, 30) + nan_steps(31, 40)


def test_a_trainer_that_prints_nothing_is_heard_even_if_imported_in_the_same_cell(kernel):
    shown = kernel.run(TRAINER)[-1]["text/plain"]
    assert "the run finished" in shown and "Step 40 of 40" in shown and "40 readings" in shown


def test_the_error_that_ends_training_is_explained(kernel):
    panels = kernel.run(f"print({steps(1, 9)!r}); raise ValueError('<img src=x> is wrong')")
    assert 'data-xpulse-verdict="failed"' in panels[-1]["text/html"]
    assert "&lt;img src=x&gt;" in panels[-1]["text/html"] and "<img" not in panels[-1]["text/html"]
    assert kernel.of_type("error")[0]["ename"] == "ValueError"


def test_an_interrupted_cell_is_said_to_be_stopped(kernel):
    shown = kernel.run(f"print({steps(1, 30)!r}); raise KeyboardInterrupt")[-1]["text/plain"]
    assert "stopped by hand" in shown and "scheduler's record" not in shown


@pytest.mark.parametrize("code", ["print('loss: 0.3')", "1 / 0", "%%capture\nprint('hidden')", "def broken(:"])
def test_other_cells_are_left_alone(kernel, code):
    assert kernel.run(code) == []
    assert kernel.of_type("display_data") == []
    assert kernel.run(f"print({steps(1, 30)!r})") != []


def test_unloading_leaves_nothing_behind(kernel):
    kernel.run("%unload_ext xpulse")
    assert kernel.run(f"print({steps(1, 30)!r}); assert 'publish' not in vars(get_ipython().display_pub)") == []
    assert kernel.of_type("error") == []
    kernel.run("%load_ext xpulse")


def shown_by(kernel, code):
    kernel.run(code)
    assert kernel.of_type("error") == [] and kernel.of_type("display_data") == []
    return kernel.of_type("execute_result")[0]["data"]


def test_the_results_of_the_python_api_show_as_reports(kernel, tmp_path):
    (tmp_path / "train.log").write_text(steps(1, 30) + nan_steps(31, 40))
    trace = training()
    trace.launch("<img src=x>", 100, 120, 5)
    trace.save(tmp_path / "trace.json")
    log = shown_by(kernel, f"import xpulse; xpulse.read_log({str(tmp_path / 'train.log')!r})")
    assert 'data-xpulse-verdict="sick"' in log["text/html"] and log["text/plain"].startswith("Sick: The loss is NaN")
    page = shown_by(kernel, f"xpulse.analyse_trace({str(tmp_path / 'trace.json')!r})")["text/html"]
    assert "sm90_xmma_gemm" in page and "&lt;img" in page and "<img" not in page
    assert "All 2 cards are healthy" in shown_by(kernel, "cards = xpulse.snapshot(); cards")["text/html"]
    assert shown_by(kernel, "[card['device'] for card in cards['devices']]")["text/plain"] == "['0', '1']"


def test_importing_the_package_loads_nothing_else():
    code = "import sys, xpulse; print([name for name in sys.modules if name.startswith(('xpulse.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
