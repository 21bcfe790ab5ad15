"""OpenAI Evals: the events that `oaieval` records. Several events make one case."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from truegap.formats.harnesses.conversation import asked, conversation, is_chat
from truegap.formats.harnesses.log import Log, digest, only
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Reported, Table

# What the built-in kinds of eval record.
_HIGHER = ("correct", "accuracy", "f1_score", "score")


@dataclass
class _Sample:
    scores: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    details: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)
    last_reply: Any = None

    def add(self, kind: str, data: dict[str, Any]) -> None:
        # In a model-graded eval, any later sampling is the grader's.
        if kind == "sampling" and "question" not in self.fields:
            question = asked(data.get("prompt"))
            answer = only(data.get("sampled"))
            self.fields |= {"question": question, "content": digest(question), "answer": answer}
            if is_chat(prompt := data.get("prompt")):
                reply = {"role": "assistant", "content": answer}
                self.fields["messages"] = conversation([*prompt, reply])
        elif kind == "sampling":
            self.last_reply = only(data.get("sampled"))
        elif kind == "match":
            self.scores["correct"].append(float(data["correct"]))
            self.fields["reference"] = only(data.get("expected"))
        elif kind == "metrics":
            for name, value in data.items():
                if isinstance(value, int | float):
                    self.scores[name].append(float(value))
                else:
                    self.details[name] = value
        elif kind == "error":
            self.fields["error"] = data.get("message") or "error"


def read(source: Source) -> Table:
    log, stream = Log(source, "OpenAI Evals"), JsonStream(source)
    samples: defaultdict[str, _Sample] = defaultdict(_Sample)
    header: dict[str, Any] = {}
    with log.reading(lambda: stream.where):
        for event in stream.values():
            if "spec" in event or "final_report" in event:
                header |= event
            else:
                samples[event["sample_id"]].add(event["type"], event["data"])
        for case, sample in samples.items():
            if sample.details.get("choice") == "__invalid__":
                sample.fields.setdefault("error", "the grader's reply could not be read")
            scores = {} if "error" in sample.fields else sample.scores
            means = {name: fmean(values) for name, values in scores.items()}
            reason = sample.last_reply if "choice" in sample.details else None
            log.add(case, means, sample.details, reason=reason, **sample.fields)
        if (report := header.get("final_report")) is None:
            log.unfinished("it has no final report")
        why = "it pools all events, and scores a sample that ended in an error"
        reported = tuple(
            Reported(metric, mean, why)
            for metric, key in (("correct", "accuracy"), ("score", "score"))
            if isinstance(mean := (report or {}).get(key), float)
        )
        spec = header.get("spec") or {}
        model = only((spec.get("completion_fns") or [])[:1])
        run = LogHeader(model, spec.get("eval_name"), spec.get("run_id"), spec.get("created_at"))
        main = "correct" if "correct" in log.metrics() else "score"
        return log.table(run, main, higher_is_better=_HIGHER, reported=reported)
