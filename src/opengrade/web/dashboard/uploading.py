"""The file of the start form. It waits as an upload, so a refusal does not lose it."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from opengrade.core.errors import InputError, NotFoundError
from opengrade.core.identity import name_for
from opengrade.datasets import ReadOptions
from opengrade.project import Project
from opengrade.projects.datasets import DatasetVersion
from opengrade.projects.tasks import ongoing_task
from opengrade.projects.uploads import DatasetImport, Import, is_small, store_upload
from opengrade.report.form_words import MAPPED
from opengrade.runs.preview import UploadPreview, UploadPreviewRequest
from opengrade.web.dashboard.forms import Form, told

NO_COLUMN = "(none)"

R = TypeVar("R", bound=BaseModel)


class StillReadingError(Exception):
    """A large file is being read in the background. The same form, sent again, finds the result."""


def with_upload(project: Project, form: Form) -> dict[str, str]:
    """Returns the fields. A file that came within the form becomes an upload like any other."""
    if form.file is None:
        return form.fields
    upload_id = store_upload(project, form.file.getvalue())
    return form.fields | {"upload": upload_id, "file_name": form.file.name}


def stored(project: Project, fields: dict[str, str]) -> DatasetVersion:
    asked = _asked(fields)
    request = DatasetImport(**asked, name=asked["file_name"], temporary=True, keep=True)
    work = Project.import_dataset
    return _outcome(project, "import.dataset", work, request, DatasetVersion, fields.get("key"))


def reading(project: Project, fields: dict[str, str], set_id: str | None) -> dict[str, Any]:
    """Returns what the form shows of its file."""
    shown = {"preview": None, "unreadable": None, "pending": False}
    shown |= {"mapped": MAPPED, "no_column": NO_COLUMN}  # type: ignore[dict-item]
    if "upload" not in fields:
        return shown
    try:
        request = UploadPreviewRequest(**_asked(fields), metrics_set_id=set_id)
        found = _outcome(project, "import.preview", Project.preview_upload, request, UploadPreview)
    except StillReadingError:
        return shown | {"pending": True}
    except (InputError, NotFoundError, ValidationError) as problem:
        return shown | {"unreadable": told(problem)}
    return shown | {"preview": found, "unreadable": found.problem and told(found.problem)}


def _asked(fields: dict[str, str]) -> dict[str, Any]:
    columns = {
        field: "" if column == NO_COLUMN else column
        for field in MAPPED
        if (column := fields.get(f"column-{field}"))
    }
    for line in filter(str.strip, fields.get("columns", "").splitlines()):
        field, equals, column = line.partition("=")
        if not equals:
            raise InputError("write each of the other columns as FIELD=COLUMN, one on a line")
        columns[field.strip()] = column
    given: dict[str, Any] = {n: fields[n] for n in ReadOptions.model_fields if n in fields}
    return {
        "upload_id": fields["upload"],
        "file_name": name_for(fields.get("file_name", "")),
        "options": ReadOptions(**given | {"columns": columns}),
    }


def _outcome(
    project: Project,
    job: str,
    work: Callable[[Project, Any], R],
    request: Import,
    result: type[R],
    attempt: str | None = None,
) -> R:
    if is_small(project, request.upload_id):
        return work(project, request)
    given = request.model_dump(mode="json")
    task = ongoing_task(project, job, attempt or "", request=given)
    if task.status == "pending":
        raise StillReadingError
    return result.model_validate(project.result_of(task))
