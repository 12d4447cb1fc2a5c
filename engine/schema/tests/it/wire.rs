use carina_schema::{Shape, Violation};
use serde_json::{Value as Json, json};

use crate::{attributes, shape, ty};

/// Checks the conversion in both directions.
fn converts(type_name: &str, user: Json, cloud: Json) {
    let ty = ty(type_name);
    assert_eq!(ty.desired_state(&attributes(user.clone())), cloud);
    assert_eq!(ty.attributes_from(&cloud), attributes(user));
}

fn patch(type_name: &str, before: Json, after: Json) -> Json {
    serde_json::to_value(ty(type_name).patch(&attributes(before), &attributes(after))).unwrap()
}

#[test]
fn a_policy_and_tags_convert_both_ways() {
    converts(
        "awscc.iam.Role",
        json!({"tags": {"Team": "web"}, "assume_role_policy_document": {"version": "2012-10-17", "statement": [{
            "effect": "Allow", "action": ["sts:AssumeRole"], "principal": {"aws": "111122223333"}, "Novel": 1,
            "condition": {"for_any_value_string_like_if_exists": {"aws:TagKeys": "a*"}}}]}}),
        json!({"Tags": [{"Key": "Team", "Value": "web"}], "AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Action": ["sts:AssumeRole"], "Principal": {"AWS": "111122223333"}, "Novel": 1,
            "Condition": {"ForAnyValue:StringLikeIfExists": {"aws:TagKeys": "a*"}}}]}}),
    );
}

#[test]
fn documents_go_as_text_or_as_objects_as_aws_wants() {
    converts(
        "awscc.xray.ResourcePolicy",
        json!({"policy_document": {"statement": [{"effect": "Deny", "principal": "*"}]}}),
        json!({"PolicyDocument": r#"{"Statement":[{"Effect":"Deny","Principal":"*"}]}"#}),
    );
    converts(
        "awscc.sqs.Queue",
        json!({"redrive_policy": {"maxReceiveCount": 3}}),
        json!({"RedrivePolicy": {"maxReceiveCount": 3}}),
    );
    let written_as_text = attributes(json!({"redrive_policy": r#"{"maxReceiveCount": 3}"#}));
    assert_eq!(ty("awscc.sqs.Queue").desired_state(&written_as_text), json!({"RedrivePolicy": {"maxReceiveCount": 3}}));
}

#[test]
fn only_text_that_is_meant_as_json_must_parse() {
    let parse = |type_name: &str, path: &str, text: &str| {
        let Shape::Document(document) = shape(type_name, path) else { panic!("{path} is no document") };
        ty(type_name).parse_document(&document, text)
    };
    assert_eq!(parse("awscc.ssm.Document", "content", "schemaVersion: '2.2'"), Ok("schemaVersion: '2.2'".into()));
    assert_eq!(parse("awscc.ssm.Document", "content", "{\n,}"), Err(Violation::NotJson { line: 2, column: 1 }));
    assert!(parse("awscc.iam.RolePolicy", "policy_document", "allow all").is_err());
}

#[test]
fn loosely_typed_reads_are_put_right() {
    let read = json!({"FromPort": "443", "IpProtocol": 6, "Description": null, "Unheard": 1});
    assert_eq!(
        ty("awscc.ec2.SecurityGroupEgress").attributes_from(&read),
        attributes(json!({"from_port": 443, "ip_protocol": "tcp"}))
    );
    let read = json!({"PolicyDocument": {"Statement": {"Condition": {"Bool": {"aws:SecureTransport": false}}}}});
    let policy = json!({"policy_document": {"statement": [{"condition": {"bool": {"aws:SecureTransport": "false"}}}]}});
    assert_eq!(ty("awscc.s3.BucketPolicy").attributes_from(&read), attributes(policy));
    assert_eq!(
        ty("awscc.route53.HostedZone").attributes_from(&json!({"Name": "a.test."})),
        attributes(json!({"name": "a.test"}))
    );
}

#[test]
fn a_create_omits_read_only_values_and_names_an_addresss_domain() {
    assert_eq!(
        ty("awscc.ec2.Eip").desired_state(&attributes(json!({"public_ip": "192.0.2.1"}))),
        json!({"Domain": "vpc"})
    );
}

#[test]
fn a_patch_has_only_what_changed_at_its_deepest_path() {
    let before = json!({"arn": "a", "bucket_name": "b", "tags": {"A": "1"}, "versioning_configuration": {"status": "Enabled"},
        "public_access_block_configuration": {"block_public_acls": true, "ignore_public_acls": true}});
    let after = json!({"arn": "x", "bucket_name": "y", "tags": {}, "versioning_configuration": {"status": "enabled"},
        "public_access_block_configuration": {"block_public_acls": false}, "logging_configuration": {"log_file_prefix": "p"}});
    assert_eq!(
        patch("awscc.s3.Bucket", before, after),
        json!([
            {"op": "add", "path": "/LoggingConfiguration", "value": {"LogFilePrefix": "p"}},
            {"op": "add", "path": "/PublicAccessBlockConfiguration/BlockPublicAcls", "value": false},
            {"op": "remove", "path": "/PublicAccessBlockConfiguration/IgnorePublicAcls"},
            {"op": "remove", "path": "/Tags"},
        ])
    );
}

#[test]
fn a_patch_ignores_what_only_looks_different() {
    let before =
        json!({"managed_policy_arns": ["a", "b"], "assume_role_policy_document": {"statement": [{"action": ["x"]}]}});
    let after = json!({"managed_policy_arns": ["b", "a"], "policies": [], "assume_role_policy_document": r#"{"Statement": {"Action": "x"}}"#});
    assert_eq!(patch("awscc.iam.Role", before, after), json!([]));
}

#[test]
fn write_only_values_are_sent_again_unless_they_are_create_only() {
    let subnet = json!({"enable_lni_at_device_index": 1, "ipv4_netmask_length": 24});
    assert_eq!(
        patch("awscc.ec2.Subnet", subnet.clone(), subnet),
        json!([{"op": "add", "path": "/EnableLniAtDeviceIndex", "value": 1}])
    );
    let code = json!({"code": {"s3_key": "k"}});
    assert_eq!(
        patch("awscc.lambda.Function", json!({"code": {}}), code.clone()),
        json!([{"op": "add", "path": "/Code/S3Key", "value": "k"}])
    );
    assert_eq!(
        patch("awscc.lambda.Function", json!({}), code),
        json!([{"op": "add", "path": "/Code", "value": {"S3Key": "k"}}])
    );
}

#[test]
fn map_keys_are_escaped_in_paths() {
    let changed =
        patch("awscc.ssm.Parameter", json!({"tags": {"kept": "1"}}), json!({"tags": {"kept": "1", "a/b~c": "2"}}));
    assert_eq!(changed, json!([{"op": "add", "path": "/Tags/a~1b~0c", "value": "2"}]));
}

/// The patch of an update that lays `change` over `read`.
fn update(type_name: &str, read: Json, change: Json) -> Json {
    let before = ty(type_name).attributes_from(&read);
    let after = before.clone().into_iter().chain(attributes(change)).collect();
    serde_json::to_value(ty(type_name).patch(&before, &after)).unwrap()
}

#[test]
fn a_patch_removes_the_empty_values_that_aws_reads_and_refuses() {
    let read = json!({"Name": "n", "Scope": "REGIONAL", "RegularExpressionList": ["a"], "Description": "", "Tags": []});
    assert_eq!(
        update("awscc.wafv2.RegexPatternSet", read.clone(), json!({"regular_expression_list": ["b"]})),
        json!([
            {"op": "remove", "path": "/Description"},
            {"op": "add", "path": "/RegularExpressionList", "value": ["b"]},
            {"op": "remove", "path": "/Tags"},
        ])
    );
    assert_eq!(
        update("awscc.wafv2.RegexPatternSet", read.clone(), json!({"description": "mine", "tags": {"A": "1"}})),
        json!([
            {"op": "add", "path": "/Description", "value": "mine"},
            {"op": "add", "path": "/Tags", "value": [{"Key": "A", "Value": "1"}]},
        ])
    );
    assert_eq!(update("awscc.wafv2.RegexPatternSet", read, json!({})), json!([]));
}

#[test]
fn an_empty_struct_goes_only_if_it_lacks_a_required_field() {
    let read = json!({"DestinationConfig": {"OnFailure": {}, "OnSuccess": {"Destination": ""}}});
    assert_eq!(
        update("awscc.lambda.EventInvokeConfig", read, json!({"maximum_retry_attempts": 1})),
        json!([
            {"op": "remove", "path": "/DestinationConfig/OnFailure"},
            {"op": "add", "path": "/MaximumRetryAttempts", "value": 1},
        ])
    );
}

#[test]
fn an_empty_struct_goes_if_it_needs_any_one_of_its_fields() {
    let read = json!({"KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}], "WarmThroughput": {}});
    assert_eq!(
        update("awscc.dynamodb.Table", read, json!({"deletion_protection_enabled": true})),
        json!([
            {"op": "add", "path": "/DeletionProtectionEnabled", "value": true},
            {"op": "remove", "path": "/WarmThroughput"},
        ])
    );
}

#[test]
fn a_list_is_sent_back_without_its_refused_empty_values_and_with_its_meaningful_ones() {
    let read = json!({"DefaultAction": {"Allow": {}}, "TokenDomains": [], "Rules": [
        {"Name": "r", "RuleLabels": [{}], "Action": {"Block": {"CustomResponse": {"ResponseCode": 403, "ResponseHeaders": []}}}},
        {"Name": "s", "Action": {"Count": {}}}]});
    assert_eq!(
        update("awscc.wafv2.WebAcl", read, json!({"description": "new"})),
        json!([
            {"op": "add", "path": "/Description", "value": "new"},
            {"op": "add", "path": "/Rules", "value": [
                {"Name": "r", "RuleLabels": [], "Action": {"Block": {"CustomResponse": {"ResponseCode": 403}}}},
                {"Name": "s", "Action": {"Count": {}}}]},
        ])
    );
}

#[test]
fn an_empty_value_that_cannot_be_changed_is_left_alone() {
    let read = json!({"Name": "", "Id": "", "Addresses": []});
    assert_eq!(
        update("awscc.wafv2.IpSet", read, json!({"description": "new"})),
        json!([{"op": "add", "path": "/Description", "value": "new"}])
    );
}

#[test]
fn of_a_value_that_aws_reads_under_two_names_one_is_sent_back() {
    let rules = |matched: Json| json!([{"Name": "r", "Statement": {"ByteMatchStatement": matched}}]);
    let sent = |matched: Json, change: Json| update("awscc.wafv2.RuleGroup", json!({"Rules": rules(matched)}), change);
    let (both, edit) = (json!({"SearchString": "a", "SearchStringBase64": "YQ=="}), json!({"description": "new"}));
    assert_eq!(sent(both.clone(), json!({})), json!([]));
    assert_eq!(sent(both.clone(), edit.clone())[1]["value"], rules(json!({"SearchString": "a"})));
    let bytes = json!({"SearchString": "\u{fffd}", "SearchStringBase64": "/w=="});
    assert_eq!(sent(bytes, edit)[1]["value"], rules(json!({"SearchStringBase64": "/w=="})));

    for (laid_over, expected) in [
        (json!({"search_string": "b", "search_string_base64": "YQ=="}), json!({"SearchString": "b"})),
        (json!({"search_string": "a", "search_string_base64": "Yg=="}), json!({"SearchStringBase64": "Yg=="})),
        (json!({"search_string_base64": "YQ=="}), json!({"SearchStringBase64": "YQ=="})),
    ] {
        let change = json!({"rules": [{"name": "r", "statement": {"byte_match_statement": laid_over}}]});
        assert_eq!(sent(both.clone(), change)[0]["value"], rules(expected));
    }
}

#[test]
fn a_key_that_reads_back_alike_is_sent_all_the_same() {
    let arn = "arn:aws:kms:eu-west-1:444455556666:alias/data";
    let sent = patch("awscc.sqs.Queue", json!({"kms_master_key_id": "alias/data"}), json!({"kms_master_key_id": arn}));
    assert_eq!(sent, json!([{"op": "add", "path": "/KmsMasterKeyId", "value": arn}]));
}

#[test]
fn a_route_to_another_target_loses_the_echo_of_the_old_one() {
    let to = |after: Json| patch("awscc.ec2.Route", json!({"gateway_id": "igw-1", "vpc_endpoint_id": "igw-1"}), after);
    let [gateway, endpoint] = ["/GatewayId", "/VpcEndpointId"].map(|path| json!({"op": "remove", "path": path}));
    let add = |path: &str, value: &str| json!({"op": "add", "path": path, "value": value});
    assert_eq!(
        to(json!({"nat_gateway_id": "nat-1", "vpc_endpoint_id": "igw-1"})),
        json!([gateway, add("/NatGatewayId", "nat-1"), endpoint])
    );
    assert_eq!(
        to(json!({"gateway_id": "igw-2", "vpc_endpoint_id": "igw-1"})),
        json!([add("/GatewayId", "igw-2"), endpoint])
    );
    assert_eq!(to(json!({"vpc_endpoint_id": "vpce-1"})), json!([gateway, add("/VpcEndpointId", "vpce-1")]));
}
