//! `encrypt`, and `decrypt()` of what it prints.

use std::io::Write;
use std::process::Stdio;

use carina_testkit::aws::{MiniStack, REGION};
use serde_json::json;

use super::project::{Project, Ran};

fn encrypt(project: &Project, key: &str, input: &[u8]) -> Ran {
    let mut child = project.command(&format!("encrypt --key {key}")).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.into()
}

fn round_trip(project: &Project, key: &str) {
    for (input, value) in [("opal é\n", "opal é"), ("opal\nonyx\n", "opal\nonyx\n")] {
        let ran = encrypt(project.write(""), key, input.as_bytes()).exits(0);
        assert!(!ran.text().contains("opal"));
        let ciphertext = ran.stdout.trim_end();
        project.write(&format!(
            "let p = awscc.ssm.Parameter {{ name = 'p'  type = string  value = decrypt('{ciphertext}') }}"
        ));
        project.apply();
        assert_eq!(project.existing("AWS::SSM::Parameter")[0]["Value"], value);
        assert!(!project.state().to_string().contains("opal"));
    }
}

#[test]
fn on_the_sandbox() {
    round_trip(&Project::new(), "alias/any");
}

#[test]
fn on_ministack() {
    let key = MiniStack::from_environment().in_region(REGION).json("kms", "TrentService.CreateKey", &json!({}));
    let project = Project::over_http(MiniStack::new_bucket);
    round_trip(&project, key["KeyMetadata"]["Arn"].as_str().unwrap());
    encrypt(&project, "alias/absent", b"opal").fails(&["cannot encrypt with alias/absent"]);
}

#[test]
fn what_cannot_be_encrypted_is_refused_and_not_repeated() {
    let project = Project::new();
    assert!(!project.write("").run("encrypt --key k opal").fails(&["cannot be an argument"]).text().contains("opal"));
    encrypt(&project, "k", b"\n").fails(&["standard input is empty"]);
    encrypt(&project, "k", b"\xff").fails(&["not UTF-8"]);
    encrypt(&project, "k", &[b'a'; 4097]).fails(&["at most 4096 bytes"]);
    encrypt(&project, "k", &[b'a'; 4096]).ends(0, &["anyone can read this"]);
}
