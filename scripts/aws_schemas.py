"""Writes the schemas of the `aws` types that are called directly, from botocore's service models.

The output has the form of CloudFormation's resource schemas, so the engine reads it as it reads every other type. The
tables here choose members and say where Carina's layout differs. Types, enums and limits are the models' own, and a
member that a model lacks is an error. With `--check`, nothing is written, and a stale file fails the run.
"""

import gzip
import json
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

Json = dict[str, Any]

OUTPUT = Path(__file__).resolve().parent.parent / "engine/schema/generated/aws-provider.json"

# The members that Carina has, of the structures where it has not all. A star makes one required.
S3_MEMBERS = {
    "LifecycleRule": "ID Status Filter Expiration Transitions NoncurrentVersionExpiration "
    "NoncurrentVersionTransitions AbortIncompleteMultipartUpload",
    "Transition": "Days Date StorageClass*",
    "NoncurrentVersionTransition": "NoncurrentDays NewerNoncurrentVersions StorageClass*",
    "LoggingEnabled": "TargetBucket TargetPrefix TargetObjectKeyFormat",
    "FilterRule": "Name* Value*",
    "ObjectLockConfiguration": "ObjectLockEnabled* Rule",
    "DefaultRetention": "Mode* Days Years",
    "ReplicationRule": "ID Priority Status Filter DeleteMarkerReplication Destination",
    "DeleteMarkerReplication": "Status*",
    "Destination": "Bucket Account StorageClass",
    "ServerSideEncryptionRule": "ApplyServerSideEncryptionByDefault BucketKeyEnabled",
    "VersioningConfiguration": "Status* MFADelete",
    "WebsiteConfiguration": "IndexDocument ErrorDocument RedirectAllRequestsTo",
    "PutBucketAclRequest": "ACL*",
}

ACM_MEMBERS = {
    "RequestCertificateRequest": "DomainName SubjectAlternativeNames ValidationMethod KeyAlgorithm IdempotencyToken "
    "Options Tags CertificateAuthorityArn",
    "CertificateOptions": "CertificateTransparencyLoggingPreference Export",
    "CertificateDetail": "CertificateArn Status Type RenewalEligibility RenewalSummary DomainValidationOptions",
    "RenewalSummary": "RenewalStatus RenewalStatusReason",
}

# Each setting's structure, and what follows `s3:Get` and `s3:Put` in its IAM actions.
SETTINGS = {
    "Acl": ("PutBucketAclRequest", "BucketAcl"),
    "CorsConfiguration": ("CORSConfiguration", "BucketCORS"),
    "LifecycleConfiguration": ("BucketLifecycleConfiguration", "LifecycleConfiguration"),
    "Logging": ("LoggingEnabled", "BucketLogging"),
    "NotificationConfiguration": ("NotificationConfiguration", "BucketNotification"),
    "ObjectLockConfiguration": ("ObjectLockConfiguration", "BucketObjectLockConfiguration"),
    "OwnershipControls": ("OwnershipControlsRule", "BucketOwnershipControls"),
    "PublicAccessBlock": ("PublicAccessBlockConfiguration", "BucketPublicAccessBlock"),
    "ReplicationConfiguration": ("ReplicationConfiguration", "ReplicationConfiguration"),
    "ServerSideEncryptionConfiguration": ("ServerSideEncryptionConfiguration", "EncryptionConfiguration"),
    "Versioning": ("VersioningConfiguration", "BucketVersioning"),
    "WebsiteConfiguration": ("WebsiteConfiguration", "BucketWebsite"),
}

SCALARS = {"string": "string", "integer": "integer", "long": "integer", "boolean": "boolean", "timestamp": "string"}


class Schema:
    """The definitions of one type, taken from a model as they are reached."""

    def __init__(self, shapes: Json, chosen: dict[str, str]) -> None:
        self.shapes = shapes
        self.chosen = chosen
        self.definitions: Json = {}

    def structure(self, name: str) -> Json:
        shape = self.shapes[name]
        words = self.chosen[name].split() if name in self.chosen else list(shape["members"])
        members = [word.rstrip("*") for word in words]
        required = [member for member in members if member in shape.get("required", []) or f"{member}*" in words]
        properties = {member: self.node(shape["members"][member]["shape"]) for member in members}
        return {"type": "object", "additionalProperties": False, "properties": properties, "required": required}

    def node(self, name: str) -> Json:
        shape = self.shapes[name]
        kind = shape["type"]
        if kind == "structure":
            if name not in self.definitions:
                self.definitions[name] = self.structure(name)
            return {"$ref": f"#/definitions/{name}"}
        if kind == "list":
            # Neither service gives a list's order a meaning.
            items = self.node(shape["member"]["shape"])
            return {"type": "array", "insertionOrder": False, "items": items, **limits(shape, "maxItems")}
        node: Json = {"type": SCALARS[kind]}
        if kind == "integer":
            # All are counts, and the SDK takes 32 bits.
            node |= {"minimum": 0, "maximum": 2**31 - 1}
        if kind == "timestamp":
            node["format"] = "date-time"
        if "enum" in shape:
            node["enum"] = shape["enum"]
        if "pattern" in shape:
            node["pattern"] = f"^(?:{shape['pattern']})$"
        return node | (limits(shape, "maxLength", "minLength") if kind == "string" else {})


def limits(shape: Json, upper: str, lower: str | None = None) -> Json:
    return {keyword: shape[bound] for bound, keyword in [("max", upper), ("min", lower)] if keyword and bound in shape}


def shapes_of(service: str, version: str) -> Json:
    file = distribution("botocore").locate_file(f"botocore/data/{service}/{version}/service-2.json.gz")
    shapes: Json = json.loads(gzip.decompress(Path(str(file)).read_bytes()))["shapes"]
    return shapes


def pointers(names: str) -> list[str]:
    return [f"/properties/{name}" for name in names.split()]


def handlers(**actions: list[str]) -> Json:
    return {name: {"permissions": sorted(needed), "timeoutInMinutes": 10} for name, needed in actions.items()}


def lay_out_as_carina(setting: str, root: Json, definitions: Json) -> None:
    match setting:
        case "CorsConfiguration":
            # The model lists these only in its prose.
            methods = definitions["CORSRule"]["properties"]["AllowedMethods"]
            methods["items"]["enum"] = ["GET", "PUT", "HEAD", "POST", "DELETE"]
        case "Logging":
            root["required"].remove("TargetPrefix")
            root["properties"]["TargetPrefix"]["default"] = ""
        case "NotificationConfiguration":
            definitions["NotificationConfigurationFilter"] = definitions.pop("S3KeyFilter")
        case "ObjectLockConfiguration":
            retention = definitions["DefaultRetention"]
            period = {unit: retention["properties"].pop(unit) for unit in ["Days", "Years"]}
            one_of = [{"required": [unit]} for unit in period]
            retention["properties"]["RetentionPeriod"] = {"type": "object", "properties": period, "oneOf": one_of}
            retention["required"].append("RetentionPeriod")
        case "PublicAccessBlock":
            for switch in root["properties"].values():
                switch["default"] = False
        case "ReplicationConfiguration":
            rule = definitions["ReplicationRule"]["properties"]
            rule["Priority"]["default"] = 0
            rule["DeleteMarkerReplication"]["default"] = {"Status": "Disabled"}
        case "ServerSideEncryptionConfiguration":
            definitions["ServerSideEncryptionRule"]["properties"]["BucketKeyEnabled"]["default"] = False


def bucket_setting(shapes: Json, setting: str) -> Json:
    structure, stem = SETTINGS[setting]
    schema = Schema(shapes, S3_MEMBERS)
    root = schema.structure(structure)
    lay_out_as_carina(setting, root, schema.definitions)
    root["properties"]["Bucket"] = schema.node("BucketName")
    root["required"].append("Bucket")
    get, put = f"s3:Get{stem}", f"s3:Put{stem}"
    write = [get, put, *(["iam:PassRole"] if setting == "ReplicationConfiguration" else [])]
    delete = {"ObjectLockConfiguration": [], "WebsiteConfiguration": ["s3:DeleteBucketWebsite"]}.get(setting, [put])
    return root | {
        "definitions": schema.definitions,
        "primaryIdentifier": pointers("Bucket"),
        "createOnlyProperties": pointers("Bucket"),
        "handlers": handlers(create=write, read=[get], update=write, delete=delete),
    }


def certificate(shapes: Json) -> Json:
    schema = Schema(shapes, ACM_MEMBERS)
    root = schema.structure("RequestCertificateRequest")
    properties = root["properties"]
    properties |= schema.structure("CertificateDetail")["properties"]
    # A loop's instances go by their place in this list.
    properties["DomainValidationOptions"]["insertionOrder"] = True

    # Ours: the same records by domain, which keep their places when a name is added.
    properties["ValidationRecords"] = {"type": "object", "patternProperties": {".+": schema.node("ResourceRecord")}}

    # What Cloud Control's certificate takes can be written too.
    options = schema.definitions["CertificateOptions"]["properties"]
    properties["CertificateExport"] = options["Export"]
    properties["CertificateTransparencyLoggingPreference"] = options["CertificateTransparencyLoggingPreference"]
    validation = schema.definitions["DomainValidation"]
    validation["properties"]["HostedZoneId"] = {"type": "string"}
    validation["required"] = []
    for name in ["ValidationMethod", "KeyAlgorithm"]:
        properties[name] = {"type": "string", "anyOf": [properties[name], {"type": "string"}]}
    for name in ["DomainName", "CertificateAuthorityArn"]:
        properties[name] = {"type": "string"}
    properties["SubjectAlternativeNames"]["items"] = {"type": "string"}

    outputs = "ValidationStatus ValidationMethod ValidationEmails ResourceRecord HttpRedirect"
    read = ["acm:DescribeCertificate", "acm:ListTagsForCertificate"]
    tag = ["acm:AddTagsToCertificate"]
    return root | {
        "typeName": "AWS::CertificateManager::Certificate",
        "definitions": schema.definitions,
        "primaryIdentifier": pointers("CertificateArn"),
        "createOnlyProperties": pointers(
            "DomainName SubjectAlternativeNames ValidationMethod KeyAlgorithm IdempotencyToken Options "
            "CertificateAuthorityArn CertificateExport DomainValidationOptions"
        ),
        "readOnlyProperties": pointers("CertificateArn Status Type RenewalEligibility RenewalSummary ValidationRecords")
        + [f"/properties/DomainValidationOptions/*/{name}" for name in outputs.split()],
        "writeOnlyProperties": pointers("IdempotencyToken DomainValidationOptions/*/HostedZoneId"),
        "handlers": handlers(
            create=["acm:RequestCertificate", *read, *tag],
            read=read,
            update=["acm:UpdateCertificateOptions", "acm:RemoveTagsFromCertificate", *read, *tag],
            delete=["acm:DeleteCertificate"],
        ),
    }


def main() -> int:
    s3 = shapes_of("s3", "2006-03-01")
    types = {f"s3.Bucket{setting}": bucket_setting(s3, setting) for setting in SETTINGS}
    types["acm.Certificate"] = certificate(shapes_of("acm", "2015-12-08"))
    lines = (f"{json.dumps(name)}: {json.dumps(types[name], sort_keys=True)}" for name in sorted(types))
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if sys.argv[1:] != ["--check"]:
        OUTPUT.write_text(text, encoding="utf-8")
    elif OUTPUT.read_text(encoding="utf-8") != text:
        print(f"{OUTPUT} is stale: run scripts/aws_schemas.py without --check", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
