"""Each handler in a process of its own, so that its CPU and memory leave out moto's."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks import sets
from benchmarks.bench import Bench, Row
from benchmarks.measure import Measured, measure
from opengrade.core.ports import Execution, Job
from opengrade.core.workspace import DEFAULT_PROJECT
from opengrade.evaluators.metrics import load_metrics
from opengrade.hosts.aws.wiring import aws_runtime
from opengrade.projects import experiments, job_records, uploads
from opengrade.projects import project_list as projects
from opengrade.projects.experiments import NewExperiment
from opengrade.projects.job_records import JOB_RECORDS
from opengrade.projects.targets import NewTarget, create_target
from opengrade.runs import start as starting
from opengrade.runs.run import RUNS
from opengrade.runs.start import PackRequest
from opengrade.sandbox.deployment import Deployment
from opengrade.sandbox.emulator import acting_as, credentials, emulator
from opengrade.sandbox.events import delivering_events
from tests.support.application import StubApplication
from tests.support.stub_judge import StubJudge

FUNCTIONS = ("api", "plan", "score", "finalize", "worker", "recover", "live")


def imports(bench: Bench) -> Iterator[Row]:
    """Each handler's import, with its AWS clients, as the quickest of three."""
    with _deployed(bench) as host:
        for name in FUNCTIONS:
            took, report = min((host.invoke(name, []) for _ in range(3)), key=lambda x: x[0].cpu)
            yield {"function": name, "loads": ", ".join(report["heavy"])} | took.figures()


def handlers(bench: Bench) -> Iterator[Row]:
    """Eight checks, an agent's trials, a classifier, an extractor, and simulated users."""
    works = (_two_runs, _agent_run, _classifier_runs, _extractor_run, _simulated_run)
    for items in map(bench.size, (100, 100_000)):
        with _deployed(bench) as host:
            runs = (each(host, items) for each in works)
            for work, (took, report) in chain.from_iterable(runs):
                yield {
                    "items": items,
                    "work": work,
                    "invocations": len(report["cpu"]),
                    "CPU s of the longest": max(report["cpu"]),
                    "CPU s of all": sum(report["cpu"]),
                    "peak MB": took.mb,
                    "wall s with moto and import": took.wall,
                    "load": took.load,
                }


Invoked = tuple[Measured, dict[str, Any]]


@dataclass
class _Host:
    """It is also the launcher, and keeps what would have gone to SQS and Step Functions."""

    folder: Path
    variables: dict[str, str]
    application: StubApplication
    jobs: list[Job] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.runtime = replace(aws_runtime(), launcher=self)
        projects.all_projects(self.runtime)
        self.store = self.runtime.project(DEFAULT_PROJECT)

    def start(self, execution: Execution) -> None:
        self.state = {"execution": execution._asdict()}

    def submit(self, job: Job, delay: int = 0) -> None:
        self.jobs.append(job)

    def invoke(self, function: str, events: list[Any]) -> Invoked:
        (self.folder / "events.json").write_text(json.dumps(events))
        command = [sys.executable, "-m", "benchmarks.aws.invoke", function, "events.json"]
        took = measure(command, self.folder, self.variables)
        return took, json.loads(took.output.splitlines()[-1])

    def imported(self, name: str, items: Iterator[sets.Json], request: Any, **more: Any) -> Invoked:
        """Upload the items, and have the worker read them."""
        upload = uploads.create_upload(self.store)
        with sets.write(self.folder / "upload.jsonl", items).open("rb") as file:
            self.runtime.blobs.put(upload.fields["key"], file)
        return self.worked(name, request | {"upload_id": upload.id}, **more)

    def worked(self, name: str, request: Any, **more: Any) -> Invoked:
        task = job_records.submit_job(self.store, name, request=request, **more)
        record = {"messageId": "1", "body": json.dumps(self.jobs.pop()._asdict())}
        function = "live" if name.startswith("judge.") else "worker"
        invoked = self.invoke(function, [{"Records": [record]}])
        if (task := JOB_RECORDS.of(self.store).get(task.id)).status != "done":
            raise RuntimeError(f"{name} failed: {task.error}")
        self.result = task.result
        return invoked

    def experiment_on(self, name: str, items: Iterator[sets.Json]) -> str:
        self.imported("import.dataset", items, {"name": name})
        new = NewExperiment(name=name, dataset_id=self.result["id"])
        return experiments.create_experiment(self.store, new).id

    def run(self, experiment_id: str, **options: Any) -> Iterator[Invoked]:
        """Plan, score and finalize."""
        request = PackRequest(**{"metrics": load_metrics(sets.CHECKS)} | options)
        run = starting.evaluate_pack(self.store, experiment_id, request)
        yield (planned := self.invoke("plan", [self.state]))
        shards = range(planned[1]["reply"][0]["shards"])
        yield self.invoke("score", [self.state | {"shard": each, "turn": 0} for each in shards])
        yield self.invoke("finalize", [self.state])
        run = RUNS.of(self.store).get(run.id)
        compared = run.comparison.paired if run.options.baseline else run.items
        if {compared, *(stats.scored for stats in run.metrics.values())} != {run.items}:
            raise RuntimeError(f"the run did not score and pair every item: {run}")


def _two_runs(host: _Host, items: int) -> Iterator[tuple[str, Invoked]]:
    yield "import the dataset", host.imported("import.dataset", sets.searches(items), {"name": "d"})
    new = NewExperiment(name="e", dataset_id=host.result["id"])
    baseline, candidate = (experiments.create_experiment(host.store, new).id for _ in range(2))
    yield from zip(("plan", "score", "finalize"), host.run(baseline, name="main"), strict=True)
    outputs = sets.searches(items, release=1)
    imported = host.imported("import.outputs", outputs, {}, experiment_id=candidate)
    yield "import outputs", imported
    steps = ("plan, joining outputs", "score", "finalize, comparing by group")
    yield from zip(steps, host.run(candidate, baseline="main", group_by=["team"]), strict=True)


def _agent_run(host: _Host, items: int) -> Iterator[tuple[str, Invoked]]:
    episodes = sets.episodes(items, trials=4)
    yield "import episodes", host.imported("import.dataset", episodes, {"name": "agent"})
    new = NewExperiment(name="agent", dataset_id=host.result["id"])
    experiment = experiments.create_experiment(host.store, new)
    steps = ("plan, with trials", "score tool calls", "finalize, with trials")
    run = host.run(experiment.id, metrics=[{"kind": "tool_correctness"}])
    yield from zip(steps, run, strict=True)


def _classifier_runs(host: _Host, items: int) -> Iterator[tuple[str, Invoked]]:
    for name, baseline, release in (("first", None, 0), ("second", "first", 1)):
        experiment = host.experiment_on(name, sets.routings(items, release=release))
        metrics = [{"kind": "classification"}]
        _, scored, ended = host.run(experiment, metrics=metrics, name=name, baseline=baseline)
    yield "score classes", scored
    yield "finalize, comparing two datasets", ended
    yield "advise a policy", host.worked("run.noise", {"runs": ["first", "second"]})
    yield "rank two runs", host.worked("run.rank", {"runs": ["first", "second"]})
    yield "explain", host.worked("judge.explain", {"run": "second"})


def _extractor_run(host: _Host, items: int) -> Iterator[tuple[str, Invoked]]:
    experiment = host.experiment_on("orders", sets.extractions(items))
    _, scored, _ = host.run(experiment, metrics=[{"kind": "json_match"}])
    yield "score fields", scored


def _simulated_run(host: _Host, items: int) -> Iterator[tuple[str, Invoked]]:
    """It has a goal for each 500 items, since every turn is stored on moto."""
    goals = ({"goal": f"Have unit {unit} repaired."} for unit in range(max(2, items // 500)))
    create_target(host.store, NewTarget(name="chat", url=host.application.url))
    options = {"target": "chat", "simulate": True, "max_turns": 3}
    metrics = [{"kind": "goal_completion"}]
    _, scored, _ = host.run(host.experiment_on("goals", goals), metrics=metrics, **options)
    yield "hold and score conversations", scored


@contextmanager
def _deployed(bench: Bench) -> Iterator[_Host]:
    with emulator() as endpoint, StubJudge() as judge, StubApplication() as application:
        parameters = {
            "JudgeModel": "openai/gpt-4o-mini",
            "JudgeApiBase": judge.url,
            "TargetHosts": application.host,
        }
        with acting_as(endpoint, "operator"):
            deployment = Deployment(endpoint, parameters)
        deployment.client("secretsmanager").put_secret_value(
            SecretId=deployment.ref("JudgeKeys"), SecretString="stub"
        )
        given = deployment.properties("PlanFunction")["Environment"]["Variables"]
        variables = {name: str(value) for name, value in given.items()}
        with acting_as(endpoint, "operator", variables), delivering_events(deployment, {}):
            sealed = credentials(endpoint, "function") | {"AWS_EC2_METADATA_DISABLED": "true"}
            yield _Host(bench.fresh("handlers"), variables | sealed, application)
