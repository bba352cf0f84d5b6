"""Times GPT-2's greedy decoding on the CPU, and prints a Markdown table. Usage: gpt2.py FOLDER [BUILD]

FOLDER is a model from Hugging Face, as for scripts/examples/gpt2. A rate leaves out the first token, which reads the
prompt. The limit is the time to read every matrix once, as each token must. The contestants take turns.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "gpt2" / "main.lua"
PROMPT, TOKENS, ROUNDS = "The history of the computer", 64, 3
DTYPES = ("float32", "bfloat16")  # PyTorch is so slow in float16 on some CPUs that it would take minutes


def output_of(*command: object, given: str = "") -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    words = [str(word) for word in command]
    result = subprocess.run(words, input=given, env=environment, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result


def run_example(neap: Path, folder: Path, dtype: str) -> tuple[str, float]:
    """The text, and the tokens a second."""
    result = output_of(neap, EXAMPLE, folder, PROMPT, "--tokens", TOKENS, "--dtype", dtype)
    return result.stdout.removesuffix("\n"), float(re.findall(r"made (\S+) a second", result.stderr)[0])


def with_generate(model: Any, ids: torch.Tensor) -> torch.Tensor:
    mask, padding = torch.ones_like(ids), model.config.eos_token_id
    made: torch.Tensor = model.generate(
        ids, attention_mask=mask, max_new_tokens=TOKENS, do_sample=False, pad_token_id=padding
    )
    return made


def with_loop(model: Any, ids: torch.Tensor) -> torch.Tensor:
    made, cache = [ids], None
    for _ in range(TOKENS):
        result = model(made[-1], past_key_values=cache, use_cache=True)
        made, cache = [*made, result.logits[:, -1:].argmax(-1)], result.past_key_values
    return torch.cat(made, 1)


def peer_rate(decode: Callable[[Any, torch.Tensor], torch.Tensor], model: Any, ids: torch.Tensor) -> float:
    times: list[float] = []
    with model.register_forward_hook(lambda *_: times.append(time.perf_counter())):
        decode(model, ids)
    return (len(times) - 1) / (times[-1] - times[0])


def limit_rate(runner: Path, model: Any) -> float:
    size = sum(tensor.nbytes for name, tensor in model.named_parameters() if tensor.ndim == 2 and "wpe" not in name)
    return 1 / float(output_of(runner, given=f"limit read {size}\n").stdout)


def main() -> None:
    if not 2 <= len(sys.argv) <= 3 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    folder, programs = Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else "build") / "bin"
    neap, runner = programs / "neap", programs / "bench-runner"
    if not (neap.exists() and runner.exists()):
        sys.exit(f"First run: make {neap} {runner}")
    torch.set_num_threads(int(output_of(neap, "-e", "print(neap.threads())").stdout))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(PROMPT)])

    print(f"torch {version('torch')}, transformers {version('transformers')}, {torch.get_num_threads()} threads")
    print(f"Tokens a second over {TOKENS} tokens: the median of {ROUNDS} runs, and their range\n")
    print("| Weights | neap | PyTorch, generate | PyTorch, loop | Limit | Ratio | Of the limit |")
    print("|---" * 7 + "|", flush=True)
    for dtype in DTYPES:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
        expected = tokenizer.decode(with_loop(model, ids)[0])  # also brings the weights into memory
        if dtype == "float32" and (text := run_example(neap, folder, dtype)[0]) != expected:
            sys.exit(f"neap writes {text!r}, but PyTorch writes {expected!r}")
        contestants: list[Callable[[], float]] = [
            lambda: run_example(neap, folder, dtype)[1],
            partial(peer_rate, with_generate, model, ids),
            partial(peer_rate, with_loop, model, ids),
            partial(limit_rate, runner, model),
        ]
        rounds = [[measure() for measure in contestants] for _ in range(ROUNDS)]
        rates: list[tuple[float, ...]] = list(zip(*rounds))
        ours, generate, loop, limit = (float(median(own)) for own in rates)
        cells = " | ".join(f"{median(own):.1f} ({min(own):.0f}-{max(own):.0f})" for own in rates)
        print(f"| {dtype} | {cells} | {ours / max(generate, loop):.2f}x | {ours / limit:.0%} |", flush=True)


with torch.inference_mode():
    main()
