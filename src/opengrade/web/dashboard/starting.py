"""Starting a run from the browser."""

from pydantic import ValidationError

from opengrade.core.errors import ConflictError, InputError, NotFoundError
from opengrade.core.identity import name_for, new_id
from opengrade.datasets import ReadOptions, read_dataset
from opengrade.gate.policy import policy_in
from opengrade.projects.experiments import Experiment
from opengrade.runs.start import PackRequest, RunInput
from opengrade.web.dashboard.forms import Form, document_in, form_of, told
from opengrade.web.dashboard.overview import names_of, recent_runs
from opengrade.web.dashboard.responses import page, redirect
from opengrade.web.routing import Call, Html, route

START = "/projects/<project_id>/start"
CHOICES = 100


@route("GET", START, "write", prefix="")
def start_page(call: Call) -> Html:
    return _form(call, {})


@route("POST", START, "write", prefix="")
def start(call: Call) -> Html:
    form = form_of(call)
    fields = form.fields
    try:
        policy = fields.get("policy")
        request = PackRequest(
            name=fields.get("name"),
            baseline=fields.get("baseline"),
            metrics_set_id=fields.get("metrics_set"),
            policy=policy_in(document_in(policy, "the policy"), "the policy") if policy else None,
            retrieval_only="retrieval_only" in fields,
        )
        run = call.project.start_run(_input(call, form), request, fields.get("key"))
    except (InputError, NotFoundError, ConflictError, ValidationError) as problem:
        return _form(call, fields, told(problem))
    return redirect(f"/runs/{run.id}")


def _input(call: Call, form: Form) -> RunInput | Experiment:
    if (form.file is None) == ("experiment" not in form.fields):
        raise InputError("choose either a file or answers that are already here")
    if form.file is None:
        return call.project.get_experiment(form.fields["experiment"])
    name = name_for(form.file.name)
    return RunInput(name, read_dataset(form.file, ReadOptions(), name=name))


def _form(call: Call, fields: dict[str, str], problem: str | None = None) -> Html:
    return page(
        call,
        "start.html",
        status=400 if problem else 200,
        section="Runs",
        problem=problem,
        form=fields,
        key=new_id(),  # So that a second click starts no second run.
        experiments=call.project.list_experiments(limit=CHOICES).items,
        sets=call.project.list_metrics_sets(limit=CHOICES).items,
        names=names_of(recent_runs(call)),
        judge=call.runtime.judge.model,
    )
