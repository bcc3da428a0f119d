import uuid

import pytest

from opengrade.hosts.aws.dynamodb import DynamoTable
from opengrade.hosts.aws.s3 import S3Blobs
from opengrade.hosts.local.folder import FolderBlobs
from opengrade.hosts.local.sqlite import SqliteTable
from tests.support.aws import on_moto


@pytest.fixture
def dynamodb(stack):
    """A client, and the name of an empty table with the template's keys."""
    client, name = stack.deployment.client("dynamodb"), uuid.uuid4().hex
    declared = stack.deployment.properties("Table")
    shape = {key: declared[key] for key in ("AttributeDefinitions", "KeySchema", "BillingMode")}
    client.create_table(TableName=name, **shape)
    yield client, name
    client.delete_table(TableName=name)


@pytest.fixture
def s3(stack):
    """A client, and the name of an empty bucket."""
    client, name = stack.deployment.client("s3"), uuid.uuid4().hex
    client.create_bucket(Bucket=name)
    return client, name


@pytest.fixture(params=["sqlite", pytest.param("dynamodb", marks=on_moto)])
def table(request, tmp_path):
    if request.param == "sqlite":
        return SqliteTable(tmp_path / "table.db")
    return DynamoTable(*request.getfixturevalue("dynamodb"))


@pytest.fixture(params=["folder", pytest.param("s3", marks=on_moto)])
def blobs(request, tmp_path):
    if request.param == "folder":
        return FolderBlobs(tmp_path / "blobs")
    return S3Blobs(*request.getfixturevalue("s3"))
