"""Live calls: concurrent under a limit for each server, retried a few times, kept on arrival."""

from __future__ import annotations

import random
import threading
from collections import defaultdict, deque
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt

from pytest_realism.errors import RealismError, SetupError
from pytest_realism.jury.budget import Budget, Spent
from pytest_realism.jury.connection import connect, redacted
from pytest_realism.jury.exchange import request_for, verdict_from
from pytest_realism.jury.faults import Fault, diagnose
from pytest_realism.jury.ledger import Ledger
from pytest_realism.jury.protocol import Judge, Reply, Request
from pytest_realism.jury.spec import CUSTOM, JudgeSpec
from pytest_realism.jury.verdict import Question, Verdict, plain
from pytest_realism.progress import progress_bar

CONCURRENCY = 16
ATTEMPTS = 5
FIRST_WAIT = 0.5
MOST_FAILURES_IN_A_ROW = 3


@dataclass
class _Seat:
    spec: JudgeSpec
    judge: Judge = field(repr=False)
    spent: Spent
    has_answered: bool
    failures_in_a_row: int = 0
    last_fault: Fault | None = None

    def redact(self, text: str) -> str:
        return redacted(text, self.spec, self.judge)

    def error(self, fault: Fault) -> SetupError:
        said = plain(fault.said, 300)
        return SetupError(
            f"The judge {self.spec.name} can't be used: {fault.cause}{said and f' ({said})'}. "
            f"{fault.advice} The verdicts so far are kept."
        )


class Calls:
    """One batch of questions. `working` names the judges that are known to have answered before."""

    def __init__(
        self, ledger: Ledger, budget: Budget, spent: dict[str, Spent], working: set[str]
    ) -> None:
        self._ledger, self._budget, self._spent, self._working = ledger, budget, spent, working
        self._seats: dict[str, _Seat] = {}
        self._failed: list[Verdict] = []
        self._errors: list[BaseException] = []
        self._stopped = threading.Event()
        self._counting = threading.Lock()

    def make(self, questions: list[Question], allowed_hosts: tuple[str, ...]) -> None:
        self._budget.require(len(questions))
        with ExitStack() as stack:
            for spec in dict.fromkeys(question.judge for question in questions):
                judge = stack.enter_context(connect(spec, allowed_hosts))
                spent = self._spent.setdefault(spec.name, Spent())
                self._seats[spec.name] = _Seat(spec, judge, spent, spec.name in self._working)
            self._ledger.require_durable()
            self._run(questions, stack.enter_context(progress_bar("jury", len(questions), "call")))
        for seat in self._seats.values():
            if seat.last_fault and not seat.has_answered:
                self._errors.append(seat.error(seat.last_fault))
        if self._errors:
            raise self._errors[0]
        # Only now is it known that these were the questions' fault, and not the set-up's.
        for verdict in self._failed:
            self._ledger.record(verdict)

    def _run(self, questions: list[Question], bar: Any) -> None:
        queues: dict[str, deque[Question]] = defaultdict(deque)
        for question in questions:
            queues[question.judge.endpoint or question.judge.model].append(question)
        # Daemons, because a pool would hold Ctrl-C until the slowest reply came.
        threads = [
            threading.Thread(target=self._work, args=(queue, bar), name="realism-jury", daemon=True)
            for queue in queues.values()
            for _ in range(min(len(queue), *{_concurrency(question.judge) for question in queue}))
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(0.2)  # On Windows, an endless join can't be interrupted.
        finally:
            self._stopped.set()

    def _work(self, queue: deque[Question], bar: Any) -> None:
        try:
            while not self._stopped.is_set():
                with self._counting:
                    if not queue:
                        return
                    question = queue.popleft()
                self._settle(question, more_to_come=bool(queue))
                bar.update()
        except BaseException as error:
            self._stopped.set()
            # Frames of this thread could show a key to `pytest --showlocals`.
            self._errors.append(
                type(error)(str(error)) if isinstance(error, RealismError) else error
            )
        finally:
            self._ledger.store.close()

    def _settle(self, question: Question, *, more_to_come: bool) -> None:
        seat = self._seats[question.judge.name]
        outcome = Retrying(
            stop=stop_after_attempt(ATTEMPTS),
            retry=retry_if_result(lambda got: isinstance(got, Fault) and got.action == "retry"),
            wait=_wait,
            sleep=self._sleep,
            retry_error_callback=_result,
        )(partial(self._ask, seat, question.key, request_for(question)))
        if outcome is None:
            return
        fault = outcome if isinstance(outcome, Fault) else None
        reply = (
            Reply(outcome.said, abstained=outcome.cause) if isinstance(outcome, Fault) else outcome
        )
        verdict = verdict_from(question, reply, seat.redact)
        if fault is None or fault.action == "abstain":
            self._ledger.record(verdict)
            with self._counting:
                seat.has_answered, seat.failures_in_a_row = True, 0
                seat.spent.input_tokens += verdict.input_tokens
                seat.spent.output_tokens += verdict.output_tokens
            return
        with self._counting:
            self._failed.append(verdict)
            seat.last_fault = fault
            seat.failures_in_a_row += 1
            hopeless = more_to_come and seat.failures_in_a_row >= MOST_FAILURES_IN_A_ROW
        if fault.action == "stop" or hopeless:
            raise seat.error(fault)

    def _ask(self, seat: _Seat, key: str, request: Request) -> Reply | Fault | None:
        if self._stopped.is_set():
            return None
        self._budget.take(key)
        with self._counting:
            seat.spent.calls += 1
        try:
            reply = seat.judge.ask(request)
        except Exception as error:
            fault = diagnose(error)
            return replace(fault, said=seat.redact(fault.said))
        return reply if isinstance(reply, Reply) else Reply(reply)

    def _sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)


def _concurrency(spec: JudgeSpec) -> int:
    """A user's own judge may not be safe in threads."""
    return int(spec.table.get("concurrency", 1 if spec.provider == CUSTOM else CONCURRENCY))


def _result(state: RetryCallState) -> Any:
    assert state.outcome is not None
    return state.outcome.result()


def _wait(state: RetryCallState) -> float:
    """Spread out, so that calls refused together don't all return together."""
    asked: float | None = _result(state).wait
    wait = FIRST_WAIT * 2.0 ** (state.attempt_number - 1) if asked is None else max(asked, 0)
    return wait * (1 + random.SystemRandom().random() / 4)
