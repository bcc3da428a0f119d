"""Create the template's resources on moto, and supply what its CloudFormation leaves out."""

import copy
import io
import json
import secrets
import warnings
import zipfile
from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import boto3
from moto.cloudformation.models import cloudformation_backends
from moto.cloudformation.parsing import clean_json
from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse

from opengrade.core.encoding import Json, from_json
from opengrade.sandbox.emulator import ACCOUNT, REGION
from opengrade.shipped import ROOT

STACK = "opengrade"
CODE = "opengrade-code"

# moto would deliver a queue's messages inside the sender's call, and ignore partial failures.
# It has no model of the rest. All can still be read through `Deployment.properties`.
_WITHHELD = (
    "AWS::ApiGatewayV2::",
    "AWS::CloudWatch::Alarm",
    "AWS::Lambda::EventSourceMapping",
    "AWS::Lambda::Permission",
    "AWS::S3::BucketPolicy",
    "AWS::SNS::Subscription",
    "AWS::SNS::TopicPolicy",
    "AWS::SQS::QueuePolicy",
)


class Deployment:
    """Build it inside `acting_as`."""

    def __init__(self, endpoint: str, parameters: Mapping[str, str]) -> None:
        session = boto3.Session("operator", "sandbox", region_name=REGION)
        self.client: Any = cache(lambda service: session.client(service, endpoint_url=endpoint))
        self._upload_placeholder()
        self.template = translate(f"s3://{CODE}/code.zip", parameters)
        self._create_stack(parameters)
        for name in self.named("AWS::S3::Bucket"):
            self._configure_bucket(name)
        for name in self.named("AWS::StepFunctions::StateMachine"):
            self._create_state_machine(name)

    def named(self, kind: str) -> list[str]:
        """The logical ids of the resources of one type."""
        return [name for name, found in self.template["Resources"].items() if found["Type"] == kind]

    def resolve(self, value: Any) -> Any:
        """Evaluate the references and functions in a part of the template."""
        return clean_json(copy.deepcopy(value), self._resources)

    def ref(self, name: str) -> str:
        return str(self.resolve({"Ref": name}))

    def properties(self, name: str) -> Json:
        resolved: Json = self.resolve(self.template["Resources"][name].get("Properties", {}))
        return resolved

    def _upload_placeholder(self) -> None:
        """moto wants code for each function, though the handlers run in this process."""
        archive = io.BytesIO()
        zipfile.ZipFile(archive, "w").close()
        self.client("s3").create_bucket(Bucket=CODE)
        self.client("s3").put_object(Bucket=CODE, Key="code.zip", Body=archive.getvalue())

    def _create_stack(self, parameters: Mapping[str, str]) -> None:
        body = copy.deepcopy(self.template)
        del body["Outputs"]
        for name, resource in self.template["Resources"].items():
            if reference := self._create_apart(name, resource):
                body["Parameters"][name] = {"Type": "String", "Default": reference}
            if reference or resource["Type"].startswith(_WITHHELD):
                del body["Resources"][name]
        for resource in body["Resources"].values():
            resource.pop("DependsOn", None)
        with warnings.catch_warnings(action="ignore"):
            stack_id = self.client("cloudformation").create_stack(
                StackName=STACK,
                TemplateBody=json.dumps(body),
                Parameters=[
                    {"ParameterKey": name, "ParameterValue": value}
                    for name, value in parameters.items()
                ],
                Capabilities=["CAPABILITY_IAM"],
            )["StackId"]
        self._resources = cloudformation_backends[ACCOUNT][REGION].get_stack(stack_id).resource_map

    def _create_apart(self, name: str, resource: Json) -> str | None:
        """Creates a type that moto's CloudFormation lacks or mangles, and returns its `Ref`."""
        match resource["Type"]:
            case "AWS::SecretsManager::Secret":
                value = resource["Properties"].get("SecretString") or secrets.token_hex(24)
                made = self.client("secretsmanager").create_secret(Name=name, SecretString=value)
                return str(made["ARN"])
            case "AWS::IAM::ManagedPolicy":  # `Permissions` reads it from the template.
                return f"arn:aws:iam::{ACCOUNT}:policy/{name}"
            case "AWS::Events::EventBus":
                self.client("events").create_event_bus(Name=STACK)
                return STACK
            case "AWS::Scheduler::ScheduleGroup":
                self.client("scheduler").create_schedule_group(Name=STACK)
                return STACK
            case "AWS::StepFunctions::StateMachine":  # Created last, once its parts exist.
                return f"arn:aws:states:{REGION}:{ACCOUNT}:stateMachine:{STACK}"
        return None

    def _configure_bucket(self, name: str) -> None:
        s3, bucket, properties = self.client("s3"), self.ref(name), self.properties(name)
        if versioning := properties.get("VersioningConfiguration"):
            s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=versioning)
        if notifications := properties.get("NotificationConfiguration"):
            queues = [
                {
                    "QueueArn": queue["Queue"],
                    "Events": [queue["Event"]],
                    "Filter": {"Key": {"FilterRules": queue["Filter"]["S3Key"]["Rules"]}},
                }
                for queue in notifications["QueueConfigurations"]
            ]
            s3.put_bucket_notification_configuration(
                Bucket=bucket, NotificationConfiguration={"QueueConfigurations": queues}
            )

    def _create_state_machine(self, name: str) -> None:
        properties = self.properties(name)
        definition = properties["DefinitionString"]
        for variable, value in properties["DefinitionSubstitutions"].items():
            definition = definition.replace(f"${{{variable}}}", value)
        self.client("stepfunctions").create_state_machine(
            name=properties["StateMachineName"],
            definition=definition,
            roleArn=properties["RoleArn"],
        )


def read_template() -> Json:
    template: Json = yaml_parse((ROOT / "template.yaml").read_text(encoding="utf-8"))
    return template


def translate(code_uri: str, parameters: Mapping[str, str]) -> Json:
    """What CloudFormation would make of it after `sam package`. Needs an AWS region to be set."""
    template = read_template()
    template["Globals"]["Function"]["CodeUri"] = code_uri
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        if path := properties.pop("DefinitionUri", None):
            properties["Definition"] = from_json((ROOT / path).read_bytes())
    no_lookups = SimpleNamespace(load=dict)  # The template names no policy that AWS manages.
    translated: Json = transform(template, dict(parameters), no_lookups)
    return translated
