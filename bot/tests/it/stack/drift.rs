//! `drift`, `drift --keep` and `fix`.

use carina_testkit::text::{assert_omits, assert_says};
use serde_json::{Value as Json, json};

use super::project::Project;

const GROUP: &str = "AWS::Logs::LogGroup";
const ROLE: &str = "AWS::IAM::Role";
const ADMIN: &str = "arn:aws:iam::aws:policy/AdministratorAccess";
const NO_CHANGES: [&str; 0] = [];

fn read(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.path(file)).unwrap()
}

fn set(project: &Project, ty: &str, name: &str, property: &str, value: Json) {
    project.cloud.tamper(ty, name, |object| object[property] = value).unwrap();
}

fn group(name: &str, rest: &str) -> String {
    format!("awscc.logs.LogGroup {{ log_group_name = '{name}'  {rest} }}")
}

fn role(rest: &str) -> String {
    format!(
        "let worker = awscc.iam.Role {{\n  role_name = 'worker'\n  assume_role_policy_document = {{\n    version = '2012-10-17'\n    \
         statement {{\n      effect = 'Allow'\n      principal = {{ service = 'ec2.amazonaws.com' }}\n      \
         action = 'sts:AssumeRole'\n    }}\n  }}\n{rest}}}\n"
    )
}

/// Applies `files`, changes one property by hand, and gives what `--keep` says and makes of the files.
fn kept(files: &str, (ty, name): (&str, &str), property: &str, value: Json) -> (String, String) {
    let project = Project::new();
    project.write_file(
        "logs/main.crn",
        &format!(
            "arguments {{ days: Int = 7 }}\nlet inner = {}\n",
            group("a", "retention_in_days = days  tags = { team = 'x' }")
        ),
    );
    project.write(files).apply();
    set(&project, ty, name, property, value);
    let (ran, now) = (project.run("drift --keep"), read(&project, "app/main.crn"));
    if now == files {
        return (ran.exits(2).stdout, now);
    }
    assert_eq!((project.changes(), project.run("drift").succeeds()), (vec![], "No drift.\n".to_owned()));
    (ran.succeeds(), now)
}

#[test]
fn keep_edits_the_literal_wherever_it_is_written() {
    let module = "let logs = use { source = '../logs' }\n";
    for files in [
        format!("let a = {}", group("a", "retention_in_days = 7")),
        format!("let days = (7)\nlet a = {}", group("a", "retention_in_days = days")),
        format!("let all = {{ logs = {{ days = 7 }} }}\n{}", group("a", "retention_in_days = all.logs['days']")),
        format!("{module}let one = logs {{ days = 7 }}"),
        format!("{module}let long = 7\nlet one = logs {{ days = long }}"),
    ] {
        let (said, now) = kept(&files, (GROUP, "a"), "RetentionInDays", json!(90));
        assert_says(&said, &["retention_in_days = 7 -> 90", "Written: retention_in_days of"]);
        assert_eq!(now, files.replace('7', "90"));
    }
}

#[test]
fn keep_leaves_what_is_computed_or_shared() {
    let other = format!("let b = {}", group("b", "retention_in_days = days"));
    for (files, why) in [
        (group("a", "retention_in_days = 3 + 4"), "is computed, at main.crn:1:"),
        (
            format!("let days = 7\n{other}\n{}", group("a", "retention_in_days = days")),
            "would change awscc.logs.LogGroup b",
        ),
        (
            format!("let days = 7\nexports {{ days = days }}\n{}", group("a", "retention_in_days = days")),
            "the export days",
        ),
        ("let logs = use { source = '../logs' }\nlet one = logs {}".to_owned(), "is written in a module"),
        (
            "for n in ['a', 'b'] { awscc.logs.LogGroup { log_group_name = n  retention_in_days = 7 } }".to_owned(),
            "is shared",
        ),
    ] {
        let (said, now) = kept(&files, (GROUP, "a"), "RetentionInDays", json!(90));
        assert_says(&said, &["Left: retention_in_days of", why]);
        assert_eq!(now, files);
    }
}

#[test]
fn keep_adds_and_removes_in_the_layout_that_is_there() {
    let policy = |name: &str| format!("arn:aws:iam::aws:policy/{name}");
    let [a, b, c] = ["A", "B", "C"].map(policy);
    for (before, in_aws, after) in [
        (format!("['{a}']"), json!([a, b]), format!("['{a}', '{b}']")),
        (format!("['{a}', '{b}', '{c}']"), json!([a, c]), format!("['{a}', '{c}']")),
        (format!("[\n    '{a}', # why\n  ]"), json!([a, b]), format!("[\n    '{a}', # why\n    '{b}',\n  ]")),
        (format!("[\n    '{a}',\n    '{b}',\n  ]"), json!([b]), format!("[\n    '{b}',\n  ]")),
        (format!("[\"${{'{a}'}}\", \"{b}\"]"), json!([a, c]), format!("[\"${{'{a}'}}\", \"{c}\"]")),
    ] {
        let [before, after] = [before, after].map(|list| role(&format!("  managed_policy_arns = {list}\n")));
        assert_eq!(kept(&before, (ROLE, "worker"), "ManagedPolicyArns", in_aws).1, after);
    }

    let statement = |service| json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"});
    let trust =
        json!({"Version": "2012-10-17", "Statement": [statement("ec2.amazonaws.com"), statement("ssm.amazonaws.com")]});
    let (_, now) = kept(&role(""), (ROLE, "worker"), "AssumeRolePolicyDocument", trust);
    assert_says(
        &now,
        &["    }\n    statement {\n      effect", "      principal = { service = 'ssm.amazonaws.com' }\n"],
    );
}

#[test]
fn access_that_the_files_do_not_set_is_drift_until_it_is_written_or_gone() {
    let inline = "awscc.iam.RolePolicy {\n  role_name = worker.role_name\n  policy_name = 'own'\n  policy_document = {\n    \
                  statement { effect = 'Allow'  action = 's3:GetObject'  resource = '*' }\n  }\n}\n";
    let project = Project::with(&(role("") + inline));
    assert_eq!(project.run("drift --detailed-exitcode").succeeds(), "No drift.\n");
    set(&project, ROLE, "worker", "ManagedPolicyArns", json!([ADMIN]));
    set(&project, ROLE, "worker", "PermissionsBoundary", json!(ADMIN));
    set(&project, ROLE, "worker", "Description", json!("no matter"));
    let said = project.run("drift --detailed-exitcode").exits(2).stdout;
    assert_says(
        &said,
        &["worker  # not set in the files", "managed_policy_arns", "permissions_boundary", "1 resource"],
    );
    assert_omits(&said, &["no matter", "policies"]);

    project.write(&format!("{}{inline}{}", role(""), group("a", ""))).apply();
    assert_says(&project.run("drift --keep").succeeds(), &["Written: managed_policy_arns"]);
    assert_says(&read(&project, "app/main.crn"), &[&format!("  }}\n  managed_policy_arns = ['{ADMIN}']\n}}\n")]);
    assert_eq!(project.changes(), NO_CHANGES);

    project.write(
        &(role("  managed_policy_arns = []\n  directives { ignore_changes = [managed_policy_arns] }\n") + inline),
    );
    assert_eq!(project.run("drift").succeeds(), "No drift.\n");
}

#[test]
fn a_secret_that_was_changed_by_hand_is_neither_shown_nor_written() {
    for (name, value) in [("/plain", "secret('first-value')"), ("/db/password", "'first-value'")] {
        let files = format!("awscc.ssm.Parameter {{ name = '{name}'  type = 'String'  value = {value} }}");
        let (said, now) = kept(&files, ("AWS::SSM::Parameter", name), "Value", json!("second-value"));
        assert_says(&said, &["is secret"]);
        assert_omits(&(said + &now.replace("first-value", "")), &["first-value", "second-value"]);
    }
}

#[test]
fn a_password_that_was_typed_into_a_plain_value_is_neither_shown_nor_written() {
    let files = "awscc.ssm.Parameter { name = '/env'  type = 'String'  value = 'x' }";
    let (said, now) = kept(files, ("AWS::SSM::Parameter", "/env"), "Value", json!("A=1 DB_PASSWORD=hunter2"));
    assert_says(&said, &["is secret"]);
    assert_omits(&(said + &now), &["hunter2"]);
}

#[test]
fn keep_loses_no_change_that_is_not_applied_yet() {
    let with = |list: &str| role(&format!("  managed_policy_arns = [{list}]\n"));
    let project = Project::with(&with("'arn:aws:iam::aws:policy/A'"));
    set(&project, ROLE, "worker", "ManagedPolicyArns", json!(["arn:aws:iam::aws:policy/A", ADMIN]));
    let edited = with("'arn:aws:iam::aws:policy/A', 'arn:aws:iam::aws:policy/B'");
    assert_says(&project.write(&edited).run("drift --keep").exits(2).stdout, &["not applied yet"]);
    assert_eq!(read(&project, "app/main.crn"), edited);
}

#[test]
fn keep_edits_the_element_that_is_most_alike() {
    let bucket = |rules: &str| {
        format!(
            "awscc.s3.Bucket {{\n  bucket_name = 'files'\n  lifecycle_configuration = {{ rules = [\n{rules}  ] }}\n}}\n"
        )
    };
    let rule =
        |id: &str, days: u32| format!("    {{ id = '{id}', status = 'Enabled', expiration_in_days = {days} }},\n");
    let before = bucket(&format!("{}    # why b\n{}", rule("a", 1), rule("b", 2)));
    let in_aws = json!({"Rules": [{"Id": "b", "Status": "Enabled", "ExpirationInDays": 3}]});
    let (_, now) = kept(&before, ("AWS::S3::Bucket", "files"), "LifecycleConfiguration", in_aws);
    assert_eq!(now, bucket(&format!("    # why b\n{}", rule("b", 3))));
}

#[test]
fn a_stack_that_cannot_be_looked_at_is_not_clean() {
    let project = Project::with(&group("a", ""));
    let said = project.write("let = ").run("drift").exits(1).stdout;
    assert_says(&said, &["could not be planned: main.crn:1:"]);
    assert_omits(&said, &["No drift"]);
}

/// Whatever may stand between two tokens.
fn gap(random: &mut fastrand::Rng, newline: &str) -> String {
    let gaps = [" ", "   ", "\t", "\n", "\n\n\t ", " # é 7 'old' }\n", " /* 7 */ ", " // value = 'old'\n"];
    gaps[random.usize(..gaps.len())].replace('\n', newline)
}

#[test]
fn keep_and_fix_leave_every_other_byte_as_it_was() {
    let texts = ["new", "it's", "a\\b", "${x}", "\"both' kinds", "two\nlines", "日本語", "# no comment"];
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let newline = if seed % 2 == 0 { "\n" } else { "\r\n" };
        // The file is `pieces` with a literal between each two.
        let mut pieces = vec![if seed % 3 == 0 { "\u{feff}".to_owned() } else { String::new() }];
        for n in 0..5 {
            let [a, b, c, d] = [(); 4].map(|()| gap(&mut random, newline));
            let (name, last) = (format!("name = '/p{n}'{a}type = 'String'{b}"), pieces.last_mut().unwrap());
            if random.bool() {
                *last += &format!("let p{n} = awscc.ssm.Parameter {{{c}{name}value =  ");
                pieces.push(format!("{d}}}{newline}"));
            } else {
                *last += &format!("let v{n} = ");
                pieces.push(format!("{c}{newline}let p{n} = awscc.ssm.Parameter {{ {name}value = v{n}{d}}}{newline}"));
            }
        }
        *pieces.last_mut().unwrap() += "# no final newline";
        let project = Project::with(&pieces.join("'old'"));
        let changed =
            Vec::from_iter((0..5).map(|n| (n == 0 || random.bool()).then(|| texts[random.usize(..texts.len())])));
        let mut expected = pieces[0].clone();
        for (n, value) in changed.iter().enumerate() {
            value.inspect(|value| set(&project, "AWS::SSM::Parameter", &format!("/p{n}"), "Value", json!(value)));
            expected += &(carina_edit::string_source(value.unwrap_or("old")) + &pieces[n + 1]);
        }
        project.run("drift --keep").succeeds();
        assert_eq!(read(&project, "app/main.crn"), expected, "seed {seed}");
        assert_eq!(project.changes(), NO_CHANGES, "seed {seed}");

        let (renamed, earlier) = (expected.replace("let p", "let q"), gap(&mut random, newline) + "# mine");
        project.write(&renamed).write_file("app/moved.crn", &earlier).run("fix").succeeds();
        assert_eq!(read(&project, "app/main.crn"), renamed, "seed {seed}");
        let blocks = read(&project, "app/moved.crn");
        assert_eq!(blocks.strip_prefix(&earlier).map(|added| added.matches("moved {").count()), Some(5), "seed {seed}");
        assert_eq!(project.apply().len(), 0, "seed {seed}");
    }
}

fn network(vpc: &str, subnet: &str) -> String {
    format!(
        "let {vpc} = awscc.ec2.Vpc {{ cidr_block = '10.0.0.0/16' }}\n\
         let {subnet} = awscc.ec2.Subnet {{ vpc_id = {vpc}.vpc_id  cidr_block = '10.0.1.0/24' }}\n"
    )
}

#[test]
fn fix_moves_what_was_renamed_and_leaves_a_delete_alone() {
    let project = Project::with(&format!("{}let old = {}", network("vpc", "subnet"), group("old", "")));
    assert_says(&project.write(&network("main", "public")).run("fix").succeeds(), &["moved.crn: moved {"]);
    assert_omits(&read(&project, "app/moved.crn"), &["removed", "LogGroup"]);
    assert_eq!(project.run("fix").succeeds(), "No plan suggests a block.\n");
    assert_eq!(project.apply().len(), 1);
    assert_eq!(project.existing(GROUP), [] as [Json; 0]);
}

#[test]
fn fix_hands_over_only_with_both_blocks() {
    let (files, queue) = ("let files = awscc.s3.Bucket {}\n", "awscc.sqs.Queue { visibility_timeout = 60 }\n");
    let project = Project::with(&format!("{}{files}let payments = {queue}", network("vpc", "subnet")));
    for file in ["provider", "backend"] {
        let text = read(&project, &format!("app/{file}.crn")).replace("key = '", "key = 'net-");
        project.write_file(&format!("net/{file}.crn"), &text);
    }
    project.write("").write_file("net/main.crn", &format!("{}{files}let scratch = {queue}", network("main", "public")));
    assert_eq!(project.run("fix").succeeds(), "No plan suggests a block.\n");

    assert_says(
        &project.run("fix ..").exits(2).stdout,
        &["Left: awscc.sqs.Queue payments is deleted. If it is scratch"],
    );
    let count = |file, word| read(&project, file).matches(word).count();
    assert_eq!((count("app/moved.crn", "removed {"), count("net/moved.crn", "import {")), (3, 3));
    project.run("apply -r .. --auto-approve").succeeds();
    assert_eq!(Vec::from_iter(project.writes().into_iter().map(|call| call.type_name)), ["AWS::SQS::Queue"; 2]);
    project.run("plan -r .. --detailed-exitcode").succeeds();
}

#[test]
fn the_blocks_for_a_loop_that_has_shifted_can_stay() {
    let each =
        |names: &str| format!("let logs = for n in [{names}] {{ awscc.logs.LogGroup {{ log_group_name = n }} }}");
    let project = Project::with(&each("'a', 'b', 'c'"));
    for (names, writes) in [("'z', 'a', 'b', 'c'", 1), ("'z', 'y', 'a', 'b', 'c'", 1), ("'y', 'a', 'b', 'c'", 1)] {
        project.write(&each(names)).run("fix").succeeds();
        assert_eq!(project.apply().len(), writes, "{names}");
    }
}
