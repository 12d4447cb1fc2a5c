use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use carina_sandbox::{Action, Effect, Fault, Quirks, Sandbox};
use carina_testkit::aws::isolate;
use tempfile::tempdir;

use super::{command, copy_fixture, ends};

fn write_stack(home: &Path, name: &str) {
    let groups =
        format!("for n in [1, 2, 3, 4, 5] {{\n  awscc.logs.LogGroup {{ log_group_name = \"{name}-${{n}}\" }}\n}}");
    std::fs::create_dir(home.join(name)).unwrap();
    std::fs::write(home.join(name).join("main.crn"), format!("provider awscc {{ region = 'us-east-1' }}\n{groups}\n"))
        .unwrap();
}

fn open(home: &Path) -> Sandbox {
    Sandbox::open(&home.join("cloud"), Default::default()).unwrap()
}

struct Serving(Child);

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_server_and_other_processes_share_one_sandbox() {
    let folder = tempdir().unwrap();
    let home = folder.path();
    let mut serve = command(home, "sandbox serve cloud --listen 127.0.0.1:0");
    let mut server = Serving(serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let url = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "served"] {
            write_stack(home, name);
            let mut apply = command(home, &format!("apply {name} --auto-approve"));
            if name == "served" {
                isolate(&mut apply, &url)
            } else {
                apply.args(["--sandbox", "cloud"])
            };
            scope.spawn(move || ends(0, &mut apply));
        }
    });
    assert_eq!(open(home).resources().unwrap().len(), 20);
    assert!(home.join("served/carina.state.json").exists());
    assert!(!home.join("a/carina.state.json").exists(), "invented identifiers must not reach a real state");

    let (_, said) = ends(1, &mut command(home, &format!("sandbox serve cloud --listen {}", &url["http://".len()..])));
    assert!(said.contains("cannot listen on"), "{said}");
}

#[test]
fn the_files_of_format_1_open() {
    let home = tempdir().unwrap();
    copy_fixture("sandbox-1.sqlite", &home.path().join("cloud/cloud.sqlite"));
    copy_fixture("conditions-1.json", &home.path().join("cloud/conditions.json"));
    let sandbox = open(home.path());
    assert_eq!(sandbox.resources().unwrap()[0].properties["LogGroupName"], "kept");
    assert_eq!(sandbox.take_calls().unwrap()[0].action, Action::Create);
    let conditions = sandbox.conditions().unwrap();
    let fault = Fault::on(Action::Create, Effect::Fail("NotStabilized".to_owned()));
    assert_eq!(conditions.faults, [fault.of_type("AWS::EC2::Subnet").after(1).times(1)]);
    assert_eq!((conditions.call_ms, conditions.calls_per_second), (600, Some(30)));
    assert_eq!(conditions.quirks, Quirks::default());
}

#[test]
fn the_quirks_of_format_1_open() {
    let home = tempdir().unwrap();
    copy_fixture("conditions-1-quirks.json", &home.path().join("cloud/conditions.json"));
    let stored: serde_json::Value =
        serde_json::from_str(include_str!("../../fixtures/cloud/conditions-1-quirks.json")).unwrap();
    assert_eq!(serde_json::json!(open(home.path()).conditions().unwrap().quirks), stored["quirks"]);
}

/// The table `details` has each setting of a bucket under the name of its variant.
#[test]
fn the_settings_of_a_bucket_keep_their_stored_names() {
    use carina_schema::BucketSetting::*;
    let settings = [
        Acl,
        Cors,
        Encryption,
        Lifecycle,
        Logging,
        Notification,
        ObjectLock,
        Ownership,
        PublicAccessBlock,
        Replication,
        Versioning,
        Website,
    ];
    assert_eq!(
        format!("{settings:?}"),
        "[Acl, Cors, Encryption, Lifecycle, Logging, Notification, ObjectLock, Ownership, PublicAccessBlock, \
         Replication, Versioning, Website]"
    );
}

#[test]
fn quirks_are_named_one_by_one_or_all_at_once() {
    let home = tempdir().unwrap();
    let (sandbox, file) = (open(home.path()), home.path().join("cloud/conditions.json"));
    for (json, expected) in [
        (r#"{"quirks": "all"}"#, Quirks::all()),
        (r#"{"quirks": {"fold_case": true}}"#, Quirks { fold_case: true, ..Quirks::default() }),
    ] {
        std::fs::write(&file, json).unwrap();
        assert_eq!(sandbox.conditions().unwrap().quirks, expected);
    }
    sandbox.set_quirks(Quirks::default()).unwrap();
    assert!(!std::fs::read_to_string(&file).unwrap().contains("quirks"), "an earlier release would refuse the key");
}

#[test]
fn a_folder_that_cannot_be_used_is_named_with_the_cause() {
    for (file, content, expected) in [
        ("conditions.json", "\u{feff}{\r\n\"call_msec\": 5}", "unknown field `call_msec`, expected one of"),
        ("conditions.json", "{\"format_version\": 2, \"new\": 1}", "has format version 2"),
        ("conditions.json", "{\"account\": \"me\"}", "twelve digits"),
        ("conditions.json", "{\"quirks\": \"some\"}", "must be \"all\" or an object"),
        ("conditions.json", "{\"quirks\": {\"fold\": true}}", "unknown field `fold`"),
        ("cloud.sqlite", "This is no database, and is long enough to show it.", "not a database"),
    ] {
        let home = tempdir().unwrap();
        std::fs::write(home.path().join(file), content).unwrap();
        let (_, said) = ends(1, &mut command(home.path(), "sandbox serve . --listen 127.0.0.1:0"));
        assert!(said.contains(file) && said.contains(expected), "{said}");
    }
}
