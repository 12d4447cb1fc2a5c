//! Objects, and the functions that are made from them.

use std::io::{Cursor, Read};
use std::path::Path;

use carina_sandbox::{Action, Effect, Fault, OBJECT_TYPE, Sandbox};
use carina_testkit::aws::{MiniStack, Rule, Trouble};
use carina_testkit::text::{assert_omits, assert_says};

use super::project::{Project, STATE_KEY, steps, wait_until};

const PROVIDER: &str = "provider aws { region = 'us-east-1' }\n";
const FUNCTION: &str = "AWS::Lambda::Function";
const VERSIONED: &str = "versioning_configuration = { status = enabled }";

fn stack(bucket: &str, code: &str) -> String {
    format!(
        "let artifacts = awscc.s3.Bucket {{ bucket_name = 'artifacts'  {bucket} }}
let code = aws.s3.Object {{ bucket = artifacts.bucket_name  key = 'api.zip'  archive = 'src' }}
let api = awscc.lambda.Function {{
  function_name = 'api'
  role = 'arn:aws:iam::123456789012:role/api'
  code = {{ s3_bucket = code.bucket  s3_key = code.key  {code} }}
}}\n"
    )
}

fn object(name: &str, rest: &str) -> String {
    format!("let {name} = aws.s3.Object {{ bucket = 'site'  {rest} }}\n")
}

fn with_source(text: &str) -> Project {
    let project = Project::new();
    project.write(&stack("", "")).write_file("app/src/index.js", text);
    project
}

/// A file of the zip that a function or a layer took.
pub fn running(cloud: &Sandbox, identifier: &str, file: &str) -> String {
    let mut zip = zip::ZipArchive::new(Cursor::new(cloud.objects().code_of(identifier).unwrap().unwrap())).unwrap();
    let mut text = String::new();
    zip.by_name(file).unwrap().read_to_string(&mut text).unwrap();
    text
}

fn held(project: &Project, key: &str) -> Option<String> {
    project.cloud.objects().get("site", key).unwrap().map(|object| String::from_utf8(object.body).unwrap())
}

/// The states and their journals.
fn stored(dir: &Path) -> String {
    let text =
        |path: std::path::PathBuf| if path.is_dir() { stored(&path) } else { std::fs::read_to_string(path).unwrap() };
    std::fs::read_dir(dir).unwrap().map(|entry| text(entry.unwrap().path())).collect()
}

#[test]
fn an_edit_is_uploaded_and_reaches_the_function_with_or_without_versions() {
    let version = "s3_object_version = code.version_id";
    for (bucket, code) in [("", ""), ("", version), (VERSIONED, ""), (VERSIONED, version)] {
        let project = with_source("first text");
        project.write(&stack(bucket, code)).write_file("app/src/old.js", "");
        assert_eq!(steps(&project.apply()), ["Create Bucket", "Create Object", "Create Function"]);
        assert_eq!(running(&project.cloud, "api", "index.js"), "first text");

        std::fs::remove_file(project.path("app/src/old.js")).unwrap();
        project.write_file("app/src/index.js", "second text").write_file("app/src/lib/new.js", "");
        let plan = project.run("plan --out saved.json").succeeds();
        assert_says(
            &plan,
            &["\"index.js\" (changed)", "\"lib/new.js\" (added)", "\"old.js\" (removed)", "object_digest"],
        );
        let writes = project.apply();
        assert_eq!(steps(&writes), ["Update Object", "Update Function"]);
        assert_omits(&writes[1].document.as_ref().unwrap().to_string(), &["igest", "\"/\""]);
        assert_eq!(running(&project.cloud, "api", "index.js"), "second text");
        let saved = std::fs::read_to_string(project.path("app/saved.json")).unwrap();
        assert_omits(&(plan + &saved + &stored(&project.path("sandbox/s3"))), &["second text"]);

        project.run("destroy --auto-approve").succeeds();
        assert_eq!(project.cloud.resources().unwrap(), []);
    }
}

#[test]
fn a_function_that_missed_its_update_gets_it_later() {
    let project = with_source("1");
    project.apply();
    project
        .cloud
        .set_faults([Fault::on(Action::Update, Effect::Fail("InvalidRequest".into())).of_type(FUNCTION)])
        .unwrap();
    project.write_file("app/src/index.js", "2").run("apply --auto-approve").fails(&["InvalidRequest"]);
    project.cloud.set_faults([]).unwrap();
    assert_eq!(steps(&project.apply()), ["Update Function"]);
    assert_eq!(running(&project.cloud, "api", "index.js"), "2");
    assert_omits(&project.write_file("app/src/index.js", "3").run("plan").succeeds(), &["(secret)"]);
}

#[test]
fn new_code_makes_a_new_layer_and_a_new_key_replaces_only_the_object() {
    let project = with_source("1");
    let layer = "let zip = aws.s3.Object { bucket = artifacts.bucket_name  key = 'layer.zip'  archive = 'layer' }
        let layer = awscc.lambda.LayerVersion { content = { s3_bucket = zip.bucket  s3_key = zip.key } }\n";
    let api = stack("", "").replace("  role =", "  layers = [layer.layer_version_arn]\n  role =");
    project.write(&(api + layer)).write_file("app/layer/lib.js", "1").apply();
    project.write_file("app/layer/lib.js", "2");
    assert_eq!(project.changes(), ["update zip", "replace layer", "update api"]);
    project.apply();
    let used = project.existing(FUNCTION)[0]["Layers"][0].as_str().unwrap().to_owned();
    assert_eq!(running(&project.cloud, &used, "lib.js"), "2");

    assert_eq!(
        steps(&project.edit("api.zip", "v2.zip").apply()),
        ["Create Object", "Update Function", "Delete Object"]
    );
    assert_eq!(
        steps(&project.edit("layer.zip", "l2.zip").apply()).iter().filter(|it| it.ends_with("Function")).count(),
        1
    );
    project.run("apply --auto-approve --replace code").succeeds();
    assert_eq!(steps(&project.writes())[..2], ["Delete Object", "Create Object"]);
}

#[test]
fn a_function_whose_code_is_ignored_keeps_it() {
    let project = with_source("1");
    project.apply();
    project.edit("  role =", "  directives { ignore_changes = [code] }\n  role =").write_file("app/src/index.js", "2");
    assert_eq!(steps(&project.apply()), ["Update Object"]);
    assert_eq!(steps(&project.edit("[code]", "[]").apply()), ["Update Function"]);
}

#[test]
fn a_function_whose_object_is_absent_is_refused() {
    let project = with_source("1");
    project.edit("s3_key = code.key", "s3_key = \"old-${code.key}\"").run("apply --auto-approve").fails(&["NoSuchKey"]);
}

#[test]
fn what_is_changed_or_deleted_in_aws_is_put_back() {
    let project = Project::with(
        &(PROVIDER.to_owned() + &object("page", "key = 'a b+c|é/.html'  content = 'ours'  cache_control = 'no-store'")),
    );
    let (objects, key) = (project.cloud.objects(), "a b+c|é/.html");
    let ours = objects.get("site", key).unwrap().unwrap().headers;
    assert_eq!(ours["cache-control"], "no-store");
    for headers in [Default::default(), ours] {
        objects.put("site", key, headers, b"theirs").unwrap();
        assert_omits(&project.run("plan").succeeds(), &["theirs"]);
        assert_eq!(steps(&project.apply()), ["Update Object"]);
        assert_eq!(held(&project, key).unwrap(), "ours");
    }
    objects.delete("site", key).unwrap();
    assert_eq!(steps(&project.apply()), ["Create Object"]);

    project
        .write_file("app/page", "from a file")
        .edit("content = 'ours'  cache_control = 'no-store'", "source = 'page'")
        .apply();
    assert_eq!(held(&project, key).unwrap(), "from a file");
    assert!(!objects.get("site", key).unwrap().unwrap().headers.contains_key("cache-control"));
    project.edit("source = 'page'", "content = ''").apply();
    assert_eq!(held(&project, key).unwrap(), "");
}

#[test]
fn somebody_elses_object_is_overwritten_only_once_it_is_imported() {
    for id in ["site|a/b", "s3://site/a/b"] {
        let project = Project::new();
        project.cloud.objects().put("site", "a/b", Default::default(), b"theirs").unwrap();
        project.write(&(PROVIDER.to_owned() + &object("page", "key = 'a/b'  content = 'ours'")));
        let block = "import { to = aws.s3.Object 'page'  id = 'site|a/b' }";
        project.run("apply --auto-approve").fails(&["s3://site/a/b exists already", block]);
        assert_eq!(held(&project, "a/b").unwrap(), "theirs");
        project.write_file("app/import.crn", &block.replace("site|a/b", id)).apply();
        assert_eq!(held(&project, "a/b").unwrap(), "ours");
        assert_eq!(project.state()["resources"][0]["identifier"], "site|a/b");
        assert_omits(&project.run("plan").text(), &["warning"]);
    }
}

#[test]
fn a_key_has_one_owner_and_is_never_a_state() {
    let project = Project::new();
    let page = object("page", "key = 'k'  content = '1'");
    project.write(&format!("{PROVIDER}{page}{}", object("twin", "key = 'k'  content = '2'")));
    project.run("plan").fails(&["are both s3://site/k", "main.crn:3"]);
    for key in [STATE_KEY, "app.json.lock", "app.json.journal/1.json", "carina-bot/record"] {
        project.write(&format!("{PROVIDER}{}", page.replace("site", "states").replace("'k'", &format!("'{key}'"))));
        project.run("apply --auto-approve").fails(&["is kept for a stack's state"]);
    }
    let late = "let logs = awscc.logs.LogGroup {}\nlet page = aws.s3.Object { bucket = 'states'  content = ''
        key = \"app.json${substr(0, 0, logs.arn)}\" }";
    project.write(&format!("{PROVIDER}{late}")).run("apply --auto-approve").fails(&["is kept for a stack's state"]);

    project.write(&format!("{PROVIDER}{page}")).apply();
    assert_eq!(steps(&project.edit("let page", "let renamed").apply()), ["Delete Object", "Create Object"]);
}

#[test]
fn a_saved_plan_is_refused_once_a_file_has_changed() {
    let project = with_source("1");
    project.run("plan --out saved.json").succeeds();
    project
        .write_file("app/src/index.js", "2")
        .run("apply saved.json")
        .fails(&["stale", "digest of aws.s3.Object code"]);
    assert_eq!(project.writes(), []);
    project.write_file("app/src/index.js", "1").run("apply saved.json").succeeds();
}

#[test]
fn an_upload_whose_answer_never_came_is_ours_even_if_the_files_have_changed_since() {
    for (action, later) in [(Action::Create, "2"), (Action::Create, "3"), (Action::Update, "2"), (Action::Update, "1")]
    {
        let project = with_source("1");
        if action == Action::Update {
            project.apply();
        }
        project.cloud.set_faults([Fault::on(action, Effect::Hang).of_type(OBJECT_TYPE)]).unwrap();
        let mut applying =
            project.write_file("app/src/index.js", "2").command("apply --auto-approve --lock=false").spawn().unwrap();
        wait_until(|| project.writes().iter().any(|call| call.type_name == OBJECT_TYPE));
        applying.kill().and_then(|()| applying.wait()).unwrap();

        project.cloud.set_faults([]).unwrap();
        project.write_file("app/src/index.js", later).apply();
        assert_eq!(running(&project.cloud, "api", "index.js"), later);
        let held = project.cloud.objects().get("artifacts", "api.zip").unwrap().unwrap().body;
        assert_eq!(Some(held), project.cloud.objects().code_of("api").unwrap());
    }
}

#[test]
fn secret_content_leaves_nothing_to_guess_it_by() {
    // The SHA-256 and the MD5 of `hunter22`, and its digest as a secret.
    let telling = ["hunter22", "20d2fe5e369db54ec7090639", "cb95015a436fe976eb38e454", "1dafbc7482533a0b225eed51"];
    let project = Project::new();
    project.write(&format!(
        "{PROVIDER}{}exports {{ it = page.digest }}",
        object("page", "key = 'k'  content = secret('hunter22')")
    ));
    let mut seen = project.run("plan --format json").text() + &project.run("apply --auto-approve").exits(0).text();
    let mut headers = project.cloud.objects().get("site", "k").unwrap().unwrap().headers;
    headers.remove("etag");
    seen += &format!("{headers:?}{}", stored(&project.path("sandbox/s3")));
    assert_eq!(project.changes(), [] as [&str; 0]);

    project.cloud.objects().put("site", "k", headers, b"another").unwrap();
    seen += &project.run("apply --auto-approve").exits(0).text();
    assert_eq!(held(&project, "k").unwrap(), "hunter22");
    seen += &project.edit("hunter22", "changed1").run("plan --format json").text();
    seen += &project.write(PROVIDER).run("plan --format json").text();
    assert_omits(&(seen + &stored(&project.path("sandbox/s3"))), &telling);

    let project = Project::with(&(PROVIDER.to_owned() + &object("page", "key = 'k'  content = 'hunter22'")));
    project.edit("'hunter22'", "secret('hunter22')").apply();
    assert_eq!(
        project.cloud.objects().get("site", "k").unwrap().unwrap().headers["x-amz-meta-carina-digest"],
        "secret"
    );
    assert_omits(&project.state().to_string(), &telling);
}

#[test]
fn every_call_works_on_ministack() {
    let ministack = MiniStack::from_environment();
    for is_versioned in [false, true] {
        let (project, bucket) = (Project::over_http(MiniStack::new_bucket), ministack.new_bucket());
        if is_versioned {
            bucket.enable_versioning();
        }
        let declared = [
            object("page", "key = 'a b+é.html'  content = 'one'  cache_control = 'no-store'"),
            object("key", "key = 'key'  content = secret('hunter22')"),
            object("code", "key = 'api.zip'  archive = 'src'"),
            "exports { version = code.version_id  etag = code.etag }".to_owned(),
        ];
        project
            .write(&(PROVIDER.to_owned() + &declared.concat().replace("site", &bucket.name)))
            .write_file("app/src/a", "1");
        bucket.put("key", "theirs");
        bucket.put("key.bak", "theirs");
        project.remote().proxy.set_rules([Rule::on("PUT", "api.zip", Trouble::LoseResponse).times(1)]);
        project.run("apply --auto-approve").fails(&["exists already", "code: created"]);
        assert_eq!(bucket.get("key").unwrap(), "theirs");
        bucket.delete("key");
        project.apply();
        assert_eq!(bucket.get("key").unwrap(), "hunter22");
        assert_eq!(project.state()["exports"]["version"] == "null", !is_versioned);

        bucket.put("a b+é.html", "theirs");
        assert_eq!(project.write_file("app/src/a", "2").changes(), ["update page", "update code"]);
        project.apply();
        assert_eq!(bucket.get("a b+é.html").unwrap(), "one");
        project.run("destroy --auto-approve").succeeds();
        assert_eq!(
            (bucket.setting("versions").matches("<Key>").count(), bucket.keys()),
            (1, vec!["key.bak".to_owned()])
        );

        let requests = project.remote().proxy.take_requests();
        let mut ours = requests.iter().filter(|request| request.path.contains(&bucket.name)).peekable();
        assert!(
            ours.peek().is_some() && ours.all(|request| request.headers.contains_key("x-amz-expected-bucket-owner"))
        );
    }
}
