"""Fetch and convert the embedded model, once.

The work happens in a scratch folder that is renamed when complete, so it can be interrupted at
any moment, and a folder with the model's name is always whole.
"""

from __future__ import annotations

import io
import os
import shutil
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import filelock

from lakewright.core.errors import ModelError
from lakewright.core.names import digest
from lakewright.core.progress import Event, Progress

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
SMALLER_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_NEEDED_GIGABYTES = 10  # to convert the default model
_READY = "openvino_model.xml"
_NEEDED = ["config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors"]


def runtime() -> ModuleType:
    # OpenVINO reports usage when it is imported, unless it cannot import this.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino_genai
    except ImportError as error:
        message = (
            f"The embedded model cannot run here ({error}). Install the 'embedded' extra if "
            "OpenVINO has a build for this machine, or name another model with --model."
        )
        raise ModelError("model_unavailable", message) from None
    module: ModuleType = openvino_genai
    return module


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("LAKEWRIGHT_CACHE") or Path(base) / "lakewright") / "models"


def prepare(name: str, progress: Progress) -> Path:
    """The folder of an OpenVINO model, for a repository id or a path."""
    path = Path(name).expanduser().absolute()
    if (path / _READY).exists():
        return path
    version = f"-{digest(f'{path}{path.stat().st_mtime_ns}')}" if path.exists() else ""
    folder = cache_folder() / (path.name + version if version else name.replace("/", "--"))
    if folder.exists():
        return folder
    if name == DEFAULT_MODEL:
        _require_memory()
    folder.parent.mkdir(parents=True, exist_ok=True)
    progress(Event("model", f"preparing {name}, once"))
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            _make(path if version else download(name, _NEEDED, progress), folder, progress)
    progress(Event("model", f"prepared {name}", finished=True))
    return folder


def _require_memory() -> None:
    """Or the process would be killed without a word, after a long download."""
    if not hasattr(os, "sysconf"):
        return
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    if gigabytes < _NEEDED_GIGABYTES:
        raise ModelError(
            "model_unavailable",
            f"The embedded model needs {_NEEDED_GIGABYTES} GB of memory, and this machine has "
            f"{gigabytes:.0f}. Name a hosted model with --model, or the smaller local:{SMALLER_MODEL}.",
        )


def _make(checkpoint: Path, folder: Path, progress: Progress) -> None:
    from lakewright.models.convert import convert
    from lakewright.models.smollm3 import correct_graphs

    scratch = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    weights = scratch / "model.gguf"
    try:
        if checkpoint.is_file():
            shutil.copyfile(checkpoint, weights)
        else:
            convert(
                checkpoint, weights, lambda n, of: progress(Event("model", "converting", n, of))
            )
        progress(Event("model", "compiling for this machine"))
        runtime().LLMPipeline(weights, "CPU", enable_save_ov_model=True)
        weights.unlink()
        if checkpoint.is_dir():
            correct_graphs(checkpoint, scratch)
        scratch.rename(folder)
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        message = f"Could not prepare {checkpoint}: {error}. Check the files and the free space."
        raise ModelError("model_unavailable", message) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def download(repository: str, files: list[str], progress: Progress) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            if self.unit == "B" and self.total:
                progress(Event("model", f"fetching {self.total / 1e9:.1f} GB", self.n, self.total))

    if not any("*" in name for name in files):  # with all of them here, the hub need not be asked
        kept = [huggingface_hub.try_to_load_from_cache(repository, name) for name in files]
        if all(isinstance(path, str) for path in kept):
            return Path(str(kept[0])).parent
    nested = None if any("/" in name for name in files) else "*/*"
    try:
        folder = huggingface_hub.snapshot_download(
            repository, allow_patterns=files, ignore_patterns=nested, tqdm_class=Bar
        )
    except Exception as error:  # the client raises its transport's errors as well as its own
        raise ModelError(
            "model_unavailable",
            f"Could not fetch {repository} from Hugging Face: {str(error).splitlines()[0]} Check the "
            "name and the network, or give a downloaded copy as --model local:PATH.",
        ) from None
    return Path(folder)
