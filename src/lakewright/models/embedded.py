"""The embedded model, which runs on this machine's CPU."""

from __future__ import annotations

import json
import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from lakewright.core.errors import ModelError
from lakewright.core.progress import Progress
from lakewright.models.prepare import DEFAULT_MODEL, prepare, runtime
from lakewright.models.protocol import Reply, Request

_TEMPERATURE = 0.8
_CACHE_GIGABYTES = 1
_busy = threading.Lock()


class Embedded:
    context_tokens = 8192
    reply_tokens = 1024

    def __init__(self, name: str, progress: Progress) -> None:
        self._source = name or DEFAULT_MODEL
        self._progress = progress
        self._draws = 0
        self.name = f"local:{self._source}"

    def complete(self, request: Request) -> Reply:
        with _busy:
            pipeline = _load(prepare(self._source, self._progress))
            tokenizer = pipeline.get_tokenizer()
            history = [
                {"role": message.role, "content": message.text} for message in request.messages
            ]
            prompt = tokenizer.apply_chat_template(history, True) + request.opening
            tokens = tokenizer.encode(prompt, add_special_tokens=False).input_ids
            if tokens.shape[1] + request.max_tokens > self.context_tokens:
                raise ModelError(
                    "prompt_too_long",
                    f"The prompt has {tokens.shape[1]:,} tokens, too many for {self.name}. "
                    "Name fewer tables, or a larger model with --model.",
                )
            outputs = self._generate(pipeline, tokens, request)
        cut_off = runtime().GenerationFinishReason.LENGTH
        whole = (ids for ids, reason in outputs if reason != cut_off)
        texts = [request.opening + tokenizer.decode(ids) for ids in whole]
        return Reply(texts, tokens.shape[1], sum(len(ids) for ids, _ in outputs))

    def _generate(
        self, pipeline: Any, tokens: Any, request: Request
    ) -> list[tuple[list[int], Any]]:
        """Step by step, so that the time limit and Ctrl-C both take effect."""
        genai, deadline = runtime(), time.monotonic() + request.seconds
        config = pipeline.get_config()
        config.max_new_tokens = request.max_tokens
        config.stop_strings, config.include_stop_str_in_output = set(request.stop), True
        if request.json_schema:
            schema = json.dumps(request.json_schema)
            config.structured_output_config = genai.StructuredOutputConfig(json_schema=schema)
        elif request.pattern:
            config.structured_output_config = genai.StructuredOutputConfig(regex=request.pattern)
        self._draws += 1
        if request.samples:  # seeded, so that the same request builds the same plan
            config.do_sample, config.temperature, config.top_p = True, _TEMPERATURE, 0.95
            config.num_return_sequences, config.rng_seed = request.samples, self._draws
        handle = pipeline.add_request(self._draws, tokens, config)
        try:
            while pipeline.has_non_finished_requests():
                if time.monotonic() > deadline:
                    raise TimeoutError
                pipeline.step()
            return [(output.generated_ids, output.finish_reason) for output in handle.read_all()]
        except BaseException:
            handle.cancel()
            raise


@lru_cache(maxsize=1)
def _load(folder: Path) -> Any:
    genai = runtime()
    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching, scheduler.cache_size = True, _CACHE_GIGABYTES
    try:
        return genai.ContinuousBatchingPipeline(folder, scheduler, "CPU")
    except RuntimeError as error:
        message = f"The model in {folder} does not load: {error}. Delete that folder and run again."
        raise ModelError("model_unavailable", message) from None
