//! A GitHub that only a proxy reaches, with a certificate of a private authority.

use carina_testkit::gateway::{Gateway, PROXY_PASSWORD};
use carina_testkit::github::MergeStyle;
use carina_testkit::process::{NOWHERE, Ran, wait_until};
use carina_testkit::receiver::{Receiver, URL_TOKEN};
use carina_testkit::text::{assert_omits, assert_says};

use super::world::{World, plan_comment};

const GITHUB: &str = "https://github.test";
const API: &str = "https://github.test/api/v3";

#[test]
fn one_setting_serves_the_api_git_and_notifications() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    let gateway = Gateway::start(&[("github.test", &world.github.url()), ("hooks.test", &hook.url())]);
    world.write("etc/company.pem", &gateway.authority.replace('\n', "\r\n"));
    world.write("etc/service.toml", &format!("ca_file = 'company.pem'\nnotify_url = 'https://hooks.test/{URL_TOKEN}'"));
    let behind = [("CARINA_GITHUB_URL", GITHUB), ("CARINA_GITHUB_API_URL", API), ("HTTPS_PROXY", &gateway.url)];
    let refused = Ran::of(world.configured("doctor").envs(behind)).exits(1).says(&["UnknownIssuer", "`ca_file`"]);
    assert_omits(&refused.text(), &[PROXY_PASSWORD]);

    let node = world.serve_with(&[&behind[..], &[("CARINA_SETTINGS", "etc/service.toml")]].concat());
    let pull = world.propose("audit");
    node.deliver(&world);
    pull.merge("writer", MergeStyle::Commit);
    node.deliver(&world);
    wait_until(|| !hook.messages().is_empty());
    assert_eq!(hook.messages()[0].body["event"], "applied");
    assert_omits(&node.log(), &[PROXY_PASSWORD]);
}

#[test]
fn the_action_has_that_setting_too() {
    let world = World::new();
    let gateway = Gateway::start(&[("github.test", &world.github.url())]);
    let (file, pull) = (world.write("company.pem", &gateway.authority), world.propose("audit"));
    let job = world.job("pull_request").with("GITHUB_SERVER_URL", GITHUB).with("GITHUB_API_URL", API);
    job.with("https_proxy", &gateway.url).with("CARINA_CA_FILE", file.to_str().unwrap()).exits(0);
    assert_says(&plan_comment(&pull), &["1 to add"]);
}

#[test]
fn no_proxy_is_obeyed() {
    let world = World::new();
    let doctor = |no_proxy| Ran::of(world.configured("doctor").envs([("http_proxy", NOWHERE), ("no_proxy", no_proxy)]));
    doctor("127.0.0.1").exits(0);
    doctor("example.test").exits(1).says(&["FAIL  the App"]);
}

#[test]
fn a_file_that_holds_no_authority_is_refused_at_the_start() {
    let world = World::new();
    world.write("key.pem", &carina_testkit::github::private_key_pem());
    world.write("cut.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    for (file, saying) in [
        ("absent.pem", "cannot use the CA file absent.pem: No such file"),
        ("key.pem", "it has no certificate in PEM form"),
        ("cut.pem", "certificate 1 is damaged"),
        ("/dev/zero", "it is not a file"),
    ] {
        Ran::of(world.configured("serve").env("CARINA_CA_FILE", file)).fails(&[saying]);
    }
}
