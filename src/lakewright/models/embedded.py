"""The embedded model, which runs on this machine's CPU."""

from __future__ import annotations

import itertools
import json
import math
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from lakewright.core.errors import ModelError
from lakewright.core.progress import Progress
from lakewright.models.prepare import DEFAULT_MODEL, prepare, runtime
from lakewright.models.protocol import Reply, Request

_TEMPERATURE = 0.8
_CACHE_GIGABYTES = 1
# With this seed, the first ten draws of OpenVINO's generator (mt19937) are all below 0.15.
_LOW_SEED, _LOW_DRAWS, _LOW_DRAW = 31965634, 10, 0.15
_LITERAL = r"(?:[^\\.^$*+?()\[\]{}|]|\\\W)+"  # plain characters and escaped punctuation
_request_ids = itertools.count()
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
            self._draws += 1
            call = _Call(pipeline, tokens, request, time.monotonic() + request.seconds)
            if request.samples:  # seeded, so that the same request builds the same plan
                outputs = call.generate(
                    do_sample=True,
                    temperature=_TEMPERATURE,
                    top_p=0.95,
                    num_return_sequences=request.samples,
                    rng_seed=self._draws,
                )
            elif request.pattern and not request.json_schema:
                outputs = [call.likeliest()]
            else:
                outputs = call.generate()
        texts = [request.opening + output.text for output in outputs if not output.cut_off]
        reply = Reply(texts, tokens.shape[1], sum(len(output.ids) for output in outputs))
        if request.pattern and not request.samples:
            return replace(reply, certainty=math.exp(sum(outputs[0].log_probs)))
        return reply


@dataclass
class _Output:
    ids: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    text: str = ""
    cut_off: bool = False


@dataclass
class _Call:
    pipeline: Any
    tokens: Any
    request: Request
    deadline: float

    def likeliest(self) -> _Output:
        """The greedy reply, with each token's probability among those that the pattern allows.

        OpenVINO reports that probability only when it samples. When greedy, it reports the one
        before the pattern's mask. So this samples, with draws that pick the likeliest token.
        """
        (drawn,) = self.generate(
            give_up=lambda output: not _surely_greedy(output),
            do_sample=True,
            temperature=1.0,
            top_k=50,
            top_p=0.9999,  # any value below 1 sorts the tokens, likeliest first
            rng_seed=_LOW_SEED,
        )
        if _surely_greedy(drawn):
            return drawn
        # Past the tokens that both share, the probabilities before the mask are a lower bound.
        (greedy,) = self.generate(logprobs=1)
        for position, (token, drawn_token) in enumerate(zip(greedy.ids, drawn.ids, strict=False)):
            if token != drawn_token:
                break
            greedy.log_probs[position] = drawn.log_probs[position]
        return greedy

    def generate(
        self, give_up: Callable[[_Output], bool] | None = None, **settings: Any
    ) -> list[_Output]:
        """Step by step, so that the time limit and Ctrl-C both take effect."""
        tokenizer, cut_off = self.pipeline.get_tokenizer(), runtime().GenerationFinishReason.LENGTH
        choices = [] if self.request.json_schema else _choices(self.request.pattern)
        outputs: dict[int, _Output] = defaultdict(_Output)
        handle = self.pipeline.add_request(next(_request_ids), self.tokens, self._config(settings))
        try:
            while self.pipeline.has_non_finished_requests():
                if time.monotonic() > self.deadline:
                    raise TimeoutError
                self.pipeline.step()
                while handle.can_read():
                    for sequence, news in handle.read().items():
                        output = outputs[sequence]
                        output.ids += news.generated_ids
                        output.log_probs += news.generated_log_probs
                        output.text = tokenizer.decode(output.ids)
                        output.cut_off = news.finish_reason == cut_off
                if len(outputs) == 1 and self.request.samples <= 1:
                    (output,) = outputs.values()
                    left = [choice for choice in choices if choice.startswith(output.text)]
                    if len(left) == 1:  # the rest is forced, so the model need not write it
                        output.text, output.cut_off = left[0], False
                        break
                    if give_up and give_up(output):
                        break
        finally:
            if self.pipeline.has_non_finished_requests():
                handle.cancel()
                self.pipeline.step()  # frees the cancelled request
        return list(outputs.values())

    def _config(self, settings: dict[str, Any]) -> Any:
        genai, request = runtime(), self.request
        config = self.pipeline.get_config()
        config.max_new_tokens = request.max_tokens
        config.stop_strings, config.include_stop_str_in_output = set(request.stop), True
        if request.json_schema:
            schema = json.dumps(request.json_schema)
            config.structured_output_config = genai.StructuredOutputConfig(json_schema=schema)
        elif request.pattern:
            pattern = _without_needless_escapes(request.pattern)
            config.structured_output_config = genai.StructuredOutputConfig(regex=pattern)
        for name, value in settings.items():
            setattr(config, name, value)
        return config


def _surely_greedy(drawn: _Output) -> bool:
    """Whether each token was the likeliest: it is, if its probability beats the draw or a half."""
    return all(
        math.exp(log_prob) > (_LOW_DRAW if position < _LOW_DRAWS else 0.5)
        for position, log_prob in enumerate(drawn.log_probs)
    )


def _without_needless_escapes(pattern: str) -> str:
    """``re.escape`` escapes these characters too, and OpenVINO prints a warning for each one."""
    return re.sub(r"\\(.)", lambda match: match[1] if match[1] in " &#~" else match[0], pattern)


def _choices(pattern: str) -> list[str]:
    """The texts that a pattern such as ``(?:read|write)`` allows, or none for any other kind."""
    match = re.fullmatch(rf"\((?:\?:)?({_LITERAL}(?:\|{_LITERAL})*)\)({_LITERAL})?", pattern)
    if not match:
        return []
    escaped = [choice + (match[2] or "") for choice in re.findall(_LITERAL, match[1])]
    return sorted({re.sub(r"\\(\W)", r"\1", choice) for choice in escaped})


@lru_cache(maxsize=1)
def _load(folder: Path) -> Any:
    genai = runtime()
    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching, scheduler.cache_size = True, _CACHE_GIGABYTES
    try:
        # A thread that is pinned to a busy core holds up all the others.
        unpinned = {"ENABLE_CPU_PINNING": False}
        return genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", unpinned)
    except RuntimeError as error:
        message = f"The model in {folder} does not load: {error}. Delete that folder and run again."
        raise ModelError("model_unavailable", message) from None
