//! What each built-in check finds, and what it leaves alone, on a cloud that respells what it is sent.

use carina_bot::checks::Check;
use carina_sandbox::Quirks;
use carina_testkit::aws::REGION;
use carina_testkit::text::{assert_omits, assert_says};

use super::project::Project;

/// A resource before and after, and each finding as `ID: MESSAGE`. `@` stands for a name of the case's own.
type Case = (String, String, Vec<&'static str>);

fn new(resource: impl Into<String>, found: &[&'static str]) -> Case {
    (String::new(), resource.into(), found.to_vec())
}

fn edit(make: impl Fn(&str) -> String, old: &str, new: &str, found: &[&'static str]) -> Case {
    (make(old), make(new), found.to_vec())
}

/// Each finding as the resource's name and `ID: MESSAGE`.
fn findings(project: &Project) -> Vec<(String, String)> {
    let review: serde_json::Value = serde_json::from_str(&project.run("plan -r --json").exits(0).stdout).unwrap();
    let text = |one: &serde_json::Value, key: &str| one[key].as_str().unwrap().to_owned();
    let listed = review["stacks"][0]["findings"].as_array().unwrap().iter();
    listed.map(|one| (text(one, "name"), format!("{}: {}", text(one, "id"), text(one, "message")))).collect()
}

/// All the cases are one stack, which is applied once and planned once.
#[track_caller]
fn assert_found(cases: &[Case]) {
    let files = |side: fn(&Case) -> &String| {
        let written = cases.iter().map(side).enumerate().filter(|(_, resource)| !resource.is_empty());
        String::from_iter(
            written.map(|(n, resource)| format!("let @ = {resource}\n").replace('@', &format!("case{n}"))),
        )
    };
    let project = Project::new();
    project.cloud.set_quirks(Quirks::all()).unwrap();
    project.write(&files(|case| &case.0)).apply();
    assert_eq!(findings(&project), []);
    let found = findings(project.write(&files(|case| &case.1)));
    let mut wrong = Vec::new();
    for (n, (_, after, expected)) in cases.iter().enumerate() {
        let own =
            Vec::from_iter(found.iter().filter(|(name, _)| *name == format!("case{n}")).map(|(_, text)| text.as_str()));
        wrong.extend((own != *expected).then(|| format!("{after}\n  found {own:?}\n  not {expected:?}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn group(rules: &str) -> String {
    let rule = |rule: &str| {
        let [protocol, from, to, source] = Vec::from_iter(rule.split(' '))[..] else { panic!("{rule}") };
        let key = if source.contains(':') { "cidr_ipv6" } else { "cidr_ip" };
        format!("{{ ip_protocol = '{protocol}'  from_port = {from}  to_port = {to}  {key} = '{source}' }}")
    };
    let rules = Vec::from_iter(rules.split(", ").map(rule)).join(", ");
    format!("awscc.ec2.SecurityGroup {{ group_description = '@'  security_group_ingress = [{rules}] }}")
}

#[test]
fn ingress_from_the_world_is_found_when_it_is_new_or_wider() {
    let ssh = "open-ingress: lets in `tcp 22` from `0.0.0.0/0`";
    assert_found(&[
        new(group("tcp 22 22 0.0.0.0/0"), &[ssh]),
        new(group("6 22 22 0.0.0.0/1"), &["open-ingress: lets in `tcp 22` from `0.0.0.0/1`"]),
        new(group("-1 0 0 ::/0"), &["open-ingress: lets in `all traffic` from `::/0`"]),
        new(group("tcp 443 443 0.0.0.0/0"), &["internet-facing: lets in `tcp 443` from `0.0.0.0/0`"]),
        new(group("tcp 80 443 0.0.0.0/0"), &["open-ingress: lets in `tcp 80-443` from `0.0.0.0/0`"]),
        new(group("tcp 22 22 10.0.0.0/8, tcp 22 22 fc00::/7"), &[]),
        edit(group, "tcp 22 22 10.0.0.0/8", "tcp 22 22 0.0.0.0/0", &[ssh]),
        edit(group, "tcp 22 22 0.0.0.0/0", "tcp 1 1 10.0.0.0/8, tcp 22 22 0.0.0.0/0", &[]),
        edit(group, "tcp 0 1024 0.0.0.0/0", "tcp 22 22 0.0.0.0/0", &[]),
    ]);
}

fn role(trust: &str, rest: &str) -> String {
    format!(
        "awscc.iam.Role {{\n role_name = '@'\n assume_role_policy_document = {{ version = '2012-10-17'\n \
         statement {{ effect = 'Allow'  {trust} }} }}\n {rest} }}"
    )
}

fn trusting(principal: &str) -> String {
    role(&format!("action = 'sts:AssumeRole'  principal = {{ {principal} }}"), "")
}

fn with(rest: &str) -> String {
    role("action = 'sts:AssumeRole'  principal = { service = 'ec2.amazonaws.com' }", rest)
}

fn allowing(grant: &str) -> String {
    with(&format!("policy {{ policy_name = 'p'  policy_document = {{ statement {{ effect = 'Allow'  {grant} }} }} }}"))
}

fn attaching(name: &str) -> String {
    with(&format!("managed_policy_arns = ['arn:aws:iam::aws:policy/{name}']"))
}

#[test]
fn administrator_and_wildcard_grants_are_found_unless_they_were_allowed_before() {
    let encoded = "policy { policy_name = 'p'  policy_document = json_encode({ Statement = { Effect = 'Allow', Action = '*', Resource = '*' } }) }";
    assert_found(&[
        new(allowing("action = '*'  resource = '*'"), &["admin-access: allows `*` on every resource"]),
        new(with(encoded), &["admin-access: allows `*` on every resource"]),
        new(
            allowing("not_action = 'iam:*'  resource = '*'"),
            &["admin-access: allows every action but `iam:*` on every resource"],
        ),
        new(
            allowing("action = 's3:*'  resource = 'arn:aws:s3:::*'"),
            &["wildcard-grant: allows `s3:*` on every resource"],
        ),
        new(
            allowing("action = 'iam:Pass*'  resource = '*'"),
            &["wildcard-grant: allows `iam:Pass*` on every resource"],
        ),
        new(allowing("action = 's3:*'  resource = 'arn:aws:s3:::one/*'"), &[]),
        new(allowing("action = ['ec2:Describe*', 'ssmmessages:*']  resource = '*'"), &[]),
        new(attaching("AmazonS3FullAccess"), &["wildcard-grant: attaches `AmazonS3FullAccess`"]),
        edit(attaching, "ReadOnlyAccess", "AdministratorAccess", &["admin-access: attaches `AdministratorAccess`"]),
        edit(attaching, "AdministratorAccess", "PowerUserAccess", &[]),
        edit(allowing, "action = '*'  resource = '*'", "action = 's3:*'  resource = '*'", &[]),
        edit(
            allowing,
            "action = 's3:*'  resource = '*'",
            "action = ['sqs:*', 's3:*']  resource = '*'",
            &["wildcard-grant: allows `sqs:*` on every resource"],
        ),
    ]);
}

fn github(subjects: &str) -> String {
    let test = if subjects.is_empty() {
        String::new()
    } else {
        format!("'token.actions.githubusercontent.com:sub' = [{subjects}]")
    };
    role(
        &format!(
            "action = 'sts:AssumeRoleWithWebIdentity'
             principal = {{ federated = 'arn:aws:iam::123456789012:oidc-provider/token.actions.githubusercontent.com' }}
             condition = {{ string_like = {{ 'token.actions.githubusercontent.com:aud' = 'sts.amazonaws.com'  {test} }} }}"
        ),
        "",
    )
}

fn bucket_policy(statements: &str) -> String {
    format!("awscc.s3.BucketPolicy {{ bucket = '@-files'  policy_document = {{ {statements} }} }}")
}

#[test]
fn whoever_is_newly_let_in_is_named_once() {
    let (main, any_ref) = ("'repo:acme/web:ref:refs/heads/main'", "'repo:acme/web:*'");
    let open = "statement { effect = 'Allow'  principal = '*'  action = 's3:GetObject'  resource = '*'  MORE }";
    let open_if = |condition: &str| open.replace("MORE", condition);
    let fence = " statement { effect = 'Deny'  principal = '*'  action = 's3:*'  resource = '*'
        condition = { string_not_equals = { 'aws:SourceVpce' = 'vpce-1' } } }";
    let logging = open_if("").replace("principal = '*'", "principal = { aws = '127311923021' }").replace("Get", "Put");
    let public = "public-access: lets anyone call `s3:GetObject`";
    let with_id =
        |test: &str| role(&format!("action = 'sts:AssumeRole'  principal = {{ aws = '123456789012' }}  {test}"), "");
    let permission =
        "awscc.lambda.Permission { function_name = '@'  action = 'lambda:InvokeFunction'  principal = '999999999999' }";
    assert_found(&[
        new(github(main), &[]),
        new(github(any_ref), &[]),
        new(github(""), &["broad-oidc-subject: trusts every identity of its provider, since no condition tests `sub`"]),
        edit(github, main, "'repo:acme/*'", &["broad-oidc-subject: trusts any `sub` like `repo:acme/*`"]),
        edit(
            github,
            main,
            any_ref,
            &["wider-trust: `token.actions.githubusercontent.com:sub` may now be `repo:acme/web:*`"],
        ),
        edit(github, any_ref, main, &[]),
        new(trusting("aws = 'arn:aws:iam::123456789012:root'"), &[]),
        new(
            trusting("aws = '999999999999'"),
            &["foreign-account: lets the account `999999999999` call `sts:AssumeRole`"],
        ),
        edit(
            trusting,
            "aws = '999999999999'",
            "aws = ['arn:aws:iam::999999999999:root']  service = 'ec2.amazonaws.com'",
            &["wider-trust: now lets `ec2.amazonaws.com` call `sts:AssumeRole`"],
        ),
        edit(
            with_id,
            "condition = { string_equals = { 'sts:ExternalId' = 'x1' } }",
            "",
            &["wider-trust: no longer tests `sts:ExternalId`"],
        ),
        new(permission, &["foreign-account: `principal` names the account `999999999999`"]),
        new(bucket_policy(&open_if("")), &[public]),
        new(bucket_policy(&logging), &[]),
        new(
            bucket_policy(&logging.replace("Put", "Get")),
            &["foreign-account: lets the account `127311923021` call `s3:GetObject`"],
        ),
        new(bucket_policy(&open_if("condition = { bool = { 'aws:SecureTransport' = 'true' } }")), &[public]),
        new(bucket_policy(&open_if("condition = { string_equals = { 'aws:PrincipalOrgID' = 'o-1' } }")), &[]),
        new(
            bucket_policy(&open_if("condition = { string_equals_if_exists = { 'aws:PrincipalOrgID' = 'o-1' } }")),
            &[public],
        ),
        new(bucket_policy(&(open_if("") + fence)), &[]),
        edit(bucket_policy, &(open_if("") + fence), &open_if(""), &[public]),
    ]);
}

fn database(rest: &str) -> String {
    let class = if rest.contains("db_instance_class") { "" } else { "db_instance_class = 'db.m7g.large'" };
    format!(
        "awscc.rds.DbInstance {{ db_instance_identifier = '@'  engine = 'postgres'  allocated_storage = '20'  {class}  {rest} }}"
    )
}

fn private(rest: &str) -> String {
    database(&format!("publicly_accessible = false  storage_encrypted = true  {rest}"))
}

fn bucket(rest: &str) -> String {
    format!("awscc.s3.Bucket {{ bucket_name = '@-files'  {rest} }}")
}

#[test]
fn settings_are_found_when_they_open_a_resource_or_take_a_safeguard_away() {
    let class = |name: &str| private(&format!("db_instance_class = '{name}'"));
    let logs = |rest: &str| format!("awscc.logs.LogGroup {{ log_group_name = '@'  {rest} }}");
    let queue = |rest: &str| format!("awscc.sqs.Queue {{ queue_name = '@'  {rest} }}");
    let subnet = |rest: &str| format!("awscc.ec2.Subnet {{ vpc_id = 'vpc-0123456789abcdef0'  {rest} }}");
    let blocks = "public_access_block_configuration = { block_public_acls = true  ignore_public_acls = true  restrict_public_buckets = true }";
    assert_found(&[
        new(
            database(""),
            &[
                "public-access: `publicly_accessible` is not set, which means `true`",
                "unencrypted: `storage_encrypted` is not set, which means `false`",
            ],
        ),
        new(database("db_subnet_group_name = 'inner'  storage_encrypted = true  deletion_protection = false"), &[]),
        new(private("backup_retention_period = 0"), &["backups-off: `backup_retention_period` is `0`"]),
        edit(database, "publicly_accessible = true", "publicly_accessible = true  copy_tags_to_snapshot = true", &[]),
        edit(
            private,
            "deletion_protection = true",
            "deletion_protection = false",
            &["protection-off: `deletion_protection` is `false`"],
        ),
        edit(
            private,
            "directives { prevent_destroy = true }",
            "",
            &["protection-off: the directive `prevent_destroy` is `false`"],
        ),
        edit(
            private,
            "backup_retention_period = 30",
            "backup_retention_period = 0",
            &["backups-off: `backup_retention_period` is `0`"],
        ),
        edit(
            private,
            "backup_retention_period = 30",
            "backup_retention_period = 7",
            &["shorter-retention: `backup_retention_period` goes from `30` to `7`"],
        ),
        edit(
            private,
            "multi_az = true",
            "multi_az = false",
            &["smaller-database: `multi_az` goes from `true` to `false`"],
        ),
        edit(
            class,
            "db.m7g.12xlarge",
            "db.m7g.2xlarge",
            &["smaller-database: `db_instance_class` goes from `db.m7g.12xlarge` to `db.m7g.2xlarge`"],
        ),
        edit(
            class,
            "db.r7g.large",
            "db.m7g.large",
            &["smaller-database: `db_instance_class` goes from `db.r7g.large` to `db.m7g.large`"],
        ),
        edit(class, "db.t4g.micro", "db.m7g.large", &[]),
        edit(logs, "", "retention_in_days = 7", &["shorter-retention: `retention_in_days` goes from no limit to `7`"]),
        edit(logs, "retention_in_days = 7", "", &[]),
        edit(queue, "", "sqs_managed_sse_enabled = false", &["encryption-off: `sqs_managed_sse_enabled` is `false`"]),
        edit(queue, "", "sqs_managed_sse_enabled = false  kms_master_key_id = 'alias/q'", &[]),
        new(bucket(""), &[]),
        new(subnet("map_public_ip_on_launch = true  cidr_block = '10.0.1.0/24'"), &[]),
        edit(
            subnet,
            "cidr_block = '10.0.2.0/24'",
            "cidr_block = '10.0.2.0/24'  map_public_ip_on_launch = true",
            &["internet-facing: `map_public_ip_on_launch` is `true`"],
        ),
        new(
            bucket(blocks),
            &["public-access: `public_access_block_configuration.block_public_policy` is not set, which means `false`"],
        ),
        edit(
            bucket,
            "versioning_configuration = { status = 'Enabled' }",
            "versioning_configuration = { status = 'Suspended' }",
            &["backups-off: `versioning_configuration.status` is `Suspended`"],
        ),
    ]);
}

#[test]
fn an_unknown_is_reported_unless_it_is_a_name_that_this_apply_makes() {
    let project = Project::new();
    let rule = |name: &str, source: &str| {
        format!(
            "let {name} = awscc.ec2.SecurityGroupIngress {{ group_id = 'sg-0123456789abcdef0'  ip_protocol = 'tcp'  from_port = 22  to_port = 22  cidr_ip = {source} }}\n"
        )
    };
    let files = [
        "let queue = awscc.sqs.Queue {}\nlet address = awscc.ec2.Eip {}\n".to_owned(),
        format!("let own = {}\n", trusting("aws = queue.arn").replace('@', "own")),
        rule("narrow", "\"${address.public_ip}/32\""),
        rule("unseen", "\"${queue.queue_url}\""),
        rule("hidden", "secret('0.0.0.0/0')"),
    ];
    let mut found = findings(project.write(&files.concat()));
    found.sort();
    let expected =
        [("hidden", "not-checked: `cidr_ip` is secret"), ("unseen", "not-checked: `cidr_ip` is not known yet")];
    assert_eq!(found, expected.map(|(name, text)| (name.to_owned(), text.to_owned())));
}

#[test]
fn a_change_in_the_console_is_found_whether_or_not_the_files_change_too() {
    let parameter = |name: &str, value: &str| {
        format!("let {name} = awscc.ssm.Parameter {{ name = '{name}'  type = 'String'  value = '{value}' }}\n")
    };
    let files = |edited: &str| {
        let all = [("kept", "1"), ("both", edited), ("edited", edited), ("api_token", "first-hush")];
        String::from_iter(all.map(|(name, value)| parameter(name, value)))
    };
    let project = Project::with(&files("1"));
    for (name, value) in [("kept", "by hand"), ("both", "by hand"), ("api_token", "console-hush")] {
        project.cloud.tamper("AWS::SSM::Parameter", name, |properties| properties["Value"] = value.into()).unwrap();
    }
    let mut found = findings(project.write(&files("2")));
    found.sort();
    let said =
        |name: &str, value: &str| (name.to_owned(), format!("undoes-drift: `value` was set to `{value}` in AWS"));
    assert_eq!(found, [said("api_token", "(secret)"), said("both", "by hand"), said("kept", "by hand")]);

    let text = project.run("plan").exits(0).stdout.clone();
    assert_says(
        &text,
        &["Findings:\n", "  undoes-drift: awscc.ssm.Parameter kept: `value` was set to `by hand` in AWS\n    --> "],
    );
    assert_omits(&text, &["hush"]);
}

#[test]
fn deleting_a_public_access_block_is_found_unless_its_bucket_goes_too() {
    let bucket = format!("provider aws {{ region = '{REGION}' }}\nlet files = aws.s3.Bucket {{ bucket = 'files' }}\n");
    let block = "let block = aws.s3.BucketPublicAccessBlock { bucket = files.bucket  block_public_acls = true }\n";
    let project = Project::with(&format!("{bucket}{block}"));
    let said = "public-access: `block_public_acls` is not set, which means `false`";
    assert_eq!(findings(project.write(&bucket)), [("block".to_owned(), said.to_owned())]);
    assert_eq!(findings(project.write(bucket.lines().next().unwrap())), []);
}

#[test]
fn the_manual_lists_every_check_with_its_box() {
    let rows = include_str!("../../../../docs/checks.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let cells = rows.map(|row| Vec::from_iter(row.split('|').map(|cell| cell.trim_matches([' ', '`']))));
    let listed =
        cells.filter(|cells| ["Caution", "Warning"].contains(&cells[1])).map(|cells| (cells[0], cells[1] == "Caution"));
    assert_eq!(Vec::from_iter(listed), Check::ALL.map(|check| (check.id(), check.can_hurt())));
}
