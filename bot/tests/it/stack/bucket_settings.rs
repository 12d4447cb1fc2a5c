//! A bucket's settings as resources of their own, and a queue's policy.

use carina_sandbox::{Action, Effect, Fault};
use serde_json::json;

use super::project::{Project, steps};

const BUCKET: &str = "let b = aws.s3.Bucket { bucket = 'one' }\n";
const VERSIONING: &str = "let v = aws.s3.BucketVersioning { bucket = b.bucket  status = enabled }\n";
const LOCK: &str =
    "let lock = aws.s3.BucketObjectLockConfiguration { bucket = v.bucket  object_lock_enabled = enabled }\n";
const LIFECYCLE: &str = "let life = aws.s3.BucketLifecycleConfiguration { bucket = b.bucket
  rule { status = enabled  expiration = { days = 30 } }
  rule { status = enabled  filter { and { prefix = 'a/'  tag { key = 'k'  value = 'v' } } }
         transition { date = '2031-01-01T00:00:00Z'  storage_class = glacier } } }\n";

fn files(parts: &[&str]) -> String {
    format!("provider aws {{ region = aws.Region.eu_west_1 }}\n{}", parts.concat())
}

#[test]
fn settings_that_need_others_wait_for_them_unasked_and_all_can_be_destroyed() {
    let rest = "
      aws.s3.BucketAcl { bucket = b.bucket  acl = public_read }
      aws.s3.BucketReplicationConfiguration { bucket = b.bucket  role = 'arn:aws:iam::123456789012:role/r'
        rule { status = enabled  priority = 0  destination { bucket = copy.arn } } }
      let copy = awscc.s3.Bucket { versioning_configuration = { status = enabled }  directives { provider = there } }
      let there = provider awscc { region = aws.Region.eu_west_2 }
      aws.s3.BucketOwnershipControls { bucket = b.bucket  object_ownership = object_writer }
      aws.s3.BucketPublicAccessBlock { bucket = b.bucket  block_public_policy = true }\n";
    let project = Project::new();
    project.write(&files(&[BUCKET, rest, VERSIONING])).run("apply --auto-approve").succeeds();
    let calls = project.cloud.take_calls().unwrap();
    assert!(!calls.iter().any(|call| call.is_write() && call.refusal.is_some()), "{calls:?}");
    assert_eq!(project.apply(), []);
    project.run("destroy --auto-approve --force").succeeds();
    assert_eq!(project.cloud.resources().unwrap(), []);
}

#[test]
fn an_edit_is_one_put_and_an_update_of_the_bucket_leaves_its_settings() {
    let project = Project::with(&files(&[BUCKET, VERSIONING, LIFECYCLE]));
    assert_eq!(steps(&project.edit("days = 30", "days = 31").apply()), ["Update BucketLifecycleConfiguration"]);
    let sent = project.edit("filter { and { prefix = 'a/'  tag { key = 'k'  value = 'v' } } }", "").apply();
    assert!(!sent[0].document.as_ref().unwrap().to_string().contains("<And>"), "{sent:?}");
    assert_eq!(steps(&project.edit("'one'", "'one'  tags = { a = 'b' }").apply()), ["Update Bucket"]);
    let suspend = |bucket: &mut serde_json::Value| bucket["VersioningConfiguration"]["Status"] = json!("Suspended");
    project.cloud.tamper("AWS::S3::Bucket", "one", suspend).unwrap();
    assert_eq!(steps(&project.apply()), ["Update BucketVersioning"]);
}

#[test]
fn settings_follow_a_bucket_that_is_renamed_or_made_again_and_survive_their_own_renaming() {
    let project = Project::with(&files(&[BUCKET, VERSIONING, LOCK, LIFECYCLE]));
    project.edit("'one'", "'two'").apply();
    project.edit("'two'", "'two'  directives { delete_before_create = true }").apply();
    project.run("apply --auto-approve --replace b").succeeds();
    assert_eq!(project.changes(), [] as [&str; 0]);
    let done = steps(&project.edit("let life", "let rules").apply());
    assert!(!done.last().is_some_and(|last| last.starts_with("Delete")), "{done:?}");
    let buckets = project.existing("AWS::S3::Bucket");
    assert_eq!((buckets.len(), &buckets[0]["ObjectLockEnabled"]), (1, &json!(true)));
}

#[test]
fn two_declarations_of_one_setting_are_refused() {
    let project = Project::new();
    let again = VERSIONING.replace("let v", "let w");
    let unnamed = "let b = aws.s3.Bucket { }\n";
    for bucket in [BUCKET, unnamed] {
        project.write(&files(&[bucket, VERSIONING, &again])).run("plan").fails(&["are for one bucket", "main.crn:"]);
        let own = bucket.replace(" }", "  versioning_status = enabled }");
        project.write(&files(&[&own, VERSIONING])).run("plan").fails(&["versioning_status", "overwrite each other"]);
    }
    let other = [unnamed.replace("let b", "let c"), again.replace("b.bucket", "c.bucket")].concat();
    assert_eq!(project.write(&files(&[unnamed, VERSIONING, &other])).apply().len(), 4);
}

#[test]
fn a_setting_is_handed_to_its_bucket_and_not_deleted_under_it() {
    let project = Project::with(&files(&[BUCKET, VERSIONING]));
    let own = BUCKET.replace(" }", "  versioning_status = enabled }");
    let block = "removed { from = aws.s3.BucketVersioning 'v' }";
    project.write(&files(&[&own])).run("plan").fails(&["would undo", block]);
    assert_eq!(project.write(&files(&[&own, block])).apply(), []);
}

#[test]
fn a_plan_tells_of_what_a_create_overwrites_and_an_import_takes_it_as_it_is() {
    let project = Project::with(&files(&[BUCKET, LIFECYCLE]));
    project.write(&files(&[BUCKET, "removed { from = aws.s3.BucketLifecycleConfiguration 'life' }"])).apply();
    project.write(&files(&[BUCKET, LIFECYCLE])).run("plan").says(&["overwrites what the bucket one has now: rules"]);
    let import = "import { to = aws.s3.BucketLifecycleConfiguration 'life'  id = 'one' }";
    assert_eq!(project.write(&files(&[BUCKET, LIFECYCLE, import])).apply(), []);
}

#[test]
fn object_lock_and_its_versioning_are_only_forgotten() {
    let project = Project::with(&files(&[BUCKET, VERSIONING, LOCK]));
    project.write(&files(&[BUCKET])).run("plan").says(&["v is only forgotten", "lock is only forgotten"]);
    assert_eq!(project.apply(), []);
}

#[test]
fn a_setting_that_cannot_be_read_is_not_taken_for_gone() {
    let project = Project::with(&files(&[BUCKET, LIFECYCLE]));
    let denied = Fault::on(Action::Read, Effect::AccessDenied).of_type("AWS::S3::BucketLifecycleConfiguration");
    project.cloud.set_faults([denied]).unwrap();
    project.run("plan").fails(&["AccessDenied"]);
}

#[test]
fn a_queues_policy_is_set_changed_and_taken_away_and_a_failure_to_set_it_keeps_the_queue() {
    let policy = "policy = { statement { effect = allow  principal = '*'  action = 'sqs:SendMessage' } }";
    let project = Project::new();
    project.write(&files(&[&format!("let q = aws.sqs.Queue {{ queue_name = 'q'  {policy} }}")]));
    project.cloud.set_faults([Fault::on(Action::Update, Effect::AccessDenied).times(1)]).unwrap();
    project.run("apply --auto-approve").says(&["its policy was not set"]);
    assert_eq!(steps(&project.apply()), ["Update QueuePolicy"]);
    assert_eq!(steps(&project.edit("= allow", "= deny").apply()), ["Update QueuePolicy"]);
    let sent = project.edit(&policy.replace("allow", "deny"), "").apply();
    assert_eq!(sent[0].document, Some(json!({"Policy": ""})));
}

#[test]
fn a_queues_policy_takes_over_from_an_inline_policy_only_when_that_is_forgotten() {
    let document = "{ statement { effect = allow  principal = '*'  action = 'sqs:SendMessage' } }";
    let queue = |policy: &str| format!("let q = aws.sqs.Queue {{ queue_name = 'q'  {policy} }}\n");
    let inline = format!("let p = awscc.sqs.QueueInlinePolicy {{ queue = q.queue_url  policy_document = {document} }}");
    let (project, with_policy) =
        (Project::with(&files(&[&queue(""), &inline])), queue(&format!("policy = {document}")));
    project.write(&files(&[&with_policy, &inline])).run("plan").fails(&["would overwrite each other"]);
    let removed = "removed { from = awscc.sqs.QueueInlinePolicy 'p' }";
    project.write(&files(&[&with_policy])).run("plan").fails(&["would undo the policy", removed]);
    project.write(&files(&[&with_policy, removed])).apply();
    assert_eq!(project.changes(), [""; 0]);
}

#[test]
fn an_object_is_uploaded_once_its_bucket_keeps_versions() {
    let project = Project::new();
    let slow =
        Fault { type_name: Some("AWS::S3::BucketVersioning".into()), ..Fault::on(Action::Create, Effect::Throttle) };
    project.cloud.set_faults([slow.times(2)]).unwrap();
    let object = "aws.s3.Object { bucket = b.bucket  key = 'a'  content = 'a' }";
    project.write(&files(&[BUCKET, VERSIONING, object])).run("apply --auto-approve").succeeds();
    assert_ne!(project.cloud.objects().get("one", "a").unwrap().unwrap().id, "null");
}

#[test]
fn a_plan_shows_the_filter_that_an_edit_takes_from_an_imported_rule() {
    let rule = |rest: &str| {
        format!(
            "aws.s3.BucketLifecycleConfiguration {{ bucket = b.bucket  rule {{ id = 'x'  status = enabled  {rest} }} }}\n"
        )
    };
    let project =
        Project::with(&files(&[BUCKET, "let old = ", &rule("filter { prefix = 'tmp/' }  expiration { days = 3 }")]));
    project.write(&files(&[BUCKET, "removed { from = aws.s3.BucketLifecycleConfiguration 'old' }"])).apply();
    let import = "import { to = aws.s3.BucketLifecycleConfiguration 'life'  id = 'one' }";
    project.write(&files(&[BUCKET, "let life = ", &rule("expiration { days = 3 }"), import])).apply();
    let plan = project.edit("days = 3", "days = 4").run("plan").succeeds();
    assert!(plan.lines().any(|line| line.trim().starts_with("- rules[0].filter") && line.contains("tmp/")), "{plan}");
}
