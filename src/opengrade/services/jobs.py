"""Background jobs by name. Each may be delivered more than once."""

from pkgutil import resolve_name

from opengrade.pipeline.runtime import Runtime
from opengrade.ports.launcher import Job
from opengrade.services.tasks import TASKS

# Each is `(runtime, **arguments)`, imported when it first runs. Those that need the model library
# are named `judge.*` or `live.*`, which is how AWS routes them to a function that holds it.
JOBS = {
    "run.finalize": "opengrade.services.runs:close",
    "delete.run": "opengrade.services.deletion:purge_run",
    "delete.experiment": "opengrade.services.deletion:purge_experiment",
    "delete.experiments": "opengrade.services.deletion:purge_experiments",
    "delete.unused": "opengrade.services.deletion:purge_unused",
    "delete.project": "opengrade.services.deletion:purge_project",
    "cache.clear": "opengrade.services.deletion:purge_cache",
    "trigger.upload": "opengrade.services.triggers:score_upload",
    "trigger.schedule": "opengrade.services.schedules:fire",
    "live.settle": "opengrade.services.live.settling:settle",
    **dict.fromkeys(TASKS, "opengrade.services.tasks:perform"),
}


def run_job(runtime: Runtime, job: Job) -> None:
    resolve_name(JOBS[job.name])(runtime, **job.arguments)
