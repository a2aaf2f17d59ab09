"""The questions and their answers in words, the same in the terminal, HTML, Markdown and JSON."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pytest_realism.core.errors import listed
from pytest_realism.core.finding import LIMITS, UNCHANGED, Finding
from pytest_realism.core.stats import Summary
from pytest_realism.gate.answers import Answer, answers
from pytest_realism.gate.result import Result
from pytest_realism.gate.rules import Rule, worst_first
from pytest_realism.report import rules as rule_words
from pytest_realism.report.causes import Words, words
from pytest_realism.report.numbers import value_of

MAX_FINDINGS = 4  # of one question
MAX_REMARKS = 5
# By key: the question, its answer on a pass, its name when not checked, and what it needs.
_QUESTIONS = {
    "intact": ("Is anything broken?", "no", "damage", ""),
    "realistic": ("Does it look real?", "yes", "realism", ""),
    "condition": ("Does it show the condition?", "yes", "the condition", "`condition`"),
    "labels": ("Are the labels right?", "yes", "the labels", "`boxes`, `masks` or `classes`"),
    "coverage": ("Does it cover the real scenes?", "yes", "coverage", "`real`"),
    "training": ("Will it train my model?", "yes", "training", "`real` and labels on both sides"),
    UNCHANGED: ("Did it change?", "no", "", ""),
    LIMITS: ("Is the gate complete?", "yes", "", ""),
}
_HEADLINES = {
    "regions.damaged": "{} of frames are damaged",
    "frames.defective": "{} of frames are blank, black, blown out or hold NaN",
    "frames.duplicated": "{} of frames are repeats",
    "regions.realism": "realism {}, where a simulator is 0 and a camera 1",
    "belief.faithful": "belief {}",
    "embedding.condition": "{} of frames show it",
    "embedding.coverage": "{} of them are covered",
    "training.value": "value {}, where real frames have 1",
    "labels.wrong": "{} are wrong",
    "pairs.preserved": "{} of edits keep their scene",
    "motion.flickering": "{} of clips flicker",
    "motion.stuttering": "{} of clips stutter",
    "motion.jumping": "{} of clips jump",
}


@dataclass(frozen=True)
class Cause:
    finding: Finding
    words: Words
    limits: str  # those that it broke


@dataclass(frozen=True)
class Question:
    key: str
    title: str
    answer: str
    reply: str  # such as "yes" or "NO"
    headline: str | None
    figure: str  # the headline's value, beside that of real frames
    causes: list[Cause]
    remarks: list[str]
    examined: int | None  # the frames that the headline rests on

    @property
    def is_shown(self) -> bool:
        return bool(self.reply)

    def to_json(self) -> dict[str, Any]:
        findings = [
            {
                "cause": cause.finding.cause,
                "frames": cause.finding.frames,
                "limits": cause.finding.limits,
                "problem": " ".join([cause.words.problem, *cause.words.details]),
                "next_step": cause.words.next_step,
            }
            for cause in self.causes
        ]
        answer = {"answer": self.answer, "headline": self.headline, "examined": self.examined}
        return answer | {"findings": findings}


def questions_of(result: Result) -> list[Question]:
    said: list[Finding] = []
    return [_question(key, answer, result, said) for key, answer in answers(result.rules).items()]


def not_checked(result: Result, questions: list[Question]) -> list[str]:
    """List what the gate did not check, each with what to give to have it checked."""
    if (unchecked := result.unchecked) is None:
        return []
    told, unlimited = [], []
    for question in (q for q in questions if not q.is_shown):
        name, needs = _QUESTIONS[question.key][2:]
        family = result.measurement.computed.get(question.key)
        if family and family.skipped:  # It was asked, and says itself why it has no answer.
            continue
        if not needs or question.key in unchecked.unlimited or question.headline in result.metrics:
            unlimited.append(name)
        elif question.headline not in unchecked.undefined:
            told.append(f"{name} (give {needs})")
    if unlimited:
        told.append(f"{_joined(unlimited)} (add a limit to the threshold file)")
    unread = [f"`{key}`" for key in unchecked.keys] + [f"[{name}]" for name in unchecked.tables]
    if unread := unread + ["the clips' motion"] * unchecked.motion:
        told.append(f"{_joined(unread)} (no limit reads {'them' if unread[1:] else 'it'})")
    for why in dict.fromkeys(unchecked.undefined.values()):
        names = [name for name, its in unchecked.undefined.items() if its == why]
        told.append(f"{_joined(names)} ({why})")
    return told + unchecked.skipped


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _question(key: str, answer: Answer, result: Result, said: list[Finding]) -> Question:
    rules = worst_first(rule for rule in result.rules if rule.question == key)
    title, on_pass = _QUESTIONS.get(key, (f"Does it meet the limits on {key}?", "yes"))[:2]
    replies = {
        "pass": on_pass,
        "fail": "NO" if on_pass == "yes" else "YES",
        "inconclusive": "UNSURE",
    }
    status = rules[0].status if rules else ""
    lead = next((rule for rule in rules if rule.metric == answer.headline), None)
    figure, examined = _figure(lead) if lead else "", None
    if lead and lead.limit and lead.estimate:
        part = result.measurement.groups.get(lead.group or "", result.measurement)
        examined = len(part.evidence(lead.limit.family).sample)
        if lead.limit.family in part.sampled:
            figure += f", from {examined:,} of {len(part.dataset.frames):,} frames"
    if (
        lead
        and lead.metric == "regions.realism"
        and lead.estimate
        and (lead.estimate.value or 0) < 0.5
    ):
        replies["pass"] = "enough"  # It meets the team's own limit, and "yes" would overstate that.
    # A change that was allowed, or that a new recording replaced, is still reported.
    findings = answer.findings or [f for r in rules if not r.group for f in r.findings]
    if key == UNCHANGED and rules[0].passed:
        figure = rule_words.summary(rules[0]) if status == "pass" and not findings else ""
        replies["pass"] = "yes" if findings else on_pass
    causes = [_cause(finding, rules, said) for finding in findings[:MAX_FINDINGS]]
    remarks = list(dict.fromkeys(line for rule in rules for line in rule_words.remarks(rule)))
    if more := len(findings) - len(causes):
        remarks.insert(0, f"And {more:,} more, in the JSON's rules.")
    reply, remarks = replies.get(status, status), remarks[:MAX_REMARKS]
    return Question(
        key, title, answer.answer, reply, answer.headline, figure, causes, remarks, examined
    )


def _figure(rule: Rule) -> str:
    if rule.estimate is None:
        return ""
    form = _HEADLINES.get(rule.metric, f"{rule.metric} is {{}}")

    def shown(estimate: Summary) -> str:
        if rule.metric not in _HEADLINES or estimate.value is None:
            return value_of(estimate, rule.limit)
        if not form.startswith("{}"):
            return f"{estimate.value:.2f}"
        # A few frames among many must not round to none, or to all.
        decimals = int(0 < abs(estimate.value - round(estimate.value)) < 0.01)
        return f"{estimate.value:.{decimals}%}"

    told = form.format(shown(rule.estimate)) + (f" in group {rule.group}" if rule.group else "")
    return f"{told} (real frames: {shown(rule.real)})" if rule.real else told


def _cause(finding: Finding, rules: list[Rule], said: list[Finding]) -> Cause:
    told = words(finding)
    own = [r for r in rules if r.status != "pass" and finding.key in (f.key for f in r.findings)]
    if finding.cause == "untrusted" and any({*finding.hints} <= {*first.hints} for first in said):
        told = Words("It can't be judged, for the same reason.", [], "", "")
    if all(rule.passed for rule in own):
        told = Words(told.problem, told.details, told.frames, "")
    said += [finding] * (finding.cause == "untrusted")
    limited = [rule for rule in own if rule.limit]
    # With many limits, their values would bury the cause. They are in the verbose output.
    names = map(rule_words.against_limit if len(limited) <= 2 else rule_words.subject_of, limited)
    if not limited:
        groups = [rule.group for rule in own if rule.group]
        return Cause(finding, told, f"In groups: {listed(groups)}" if groups else "")
    verb = "broken" if limited[0].status != "inconclusive" and limited[0].estimate else "not judged"
    return Cause(finding, told, f"Limits {verb}: {listed(names, 8)}")
