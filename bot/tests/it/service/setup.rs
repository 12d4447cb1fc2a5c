//! `setup`, with the test as the browser.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use carina_testkit::process::{Ran, wait_until};
use carina_testkit::text::assert_says;
use serde_json::Value as Json;

use super::node::Node;
use super::world::{World, get, plan_conclusion};

const SETUP: [&str; 7] = ["setup", "--url", "https://carina.test/", "--repositories", "acme/*", "--org", "acme"];

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

#[test]
fn its_settings_pass_the_doctor_and_serve_a_pull_request() {
    let world = World::new();
    let mut setup = world.binary(&SETUP);
    let mut setup = setup.args(["--github-url", &world.github.url()]).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(setup.stdout.take().unwrap());
    let url = printed.by_ref().lines().map(Result::unwrap).find(|line| line.contains("http://")).unwrap();
    let (address, state) = (between(&url, "http://", "/"), url.split_once("state=").unwrap().1);
    assert_eq!(get(address, "/").0, 403);

    let (_, page) = get(address, &format!("/?state={state}"));
    let action = format!("{}/organizations/acme/settings/apps/new?state={state}", world.github.url());
    assert_eq!(between(&page, "action=\"", "\""), action);
    let manifest: Json = serde_json::from_str(&between(&page, "value=\"", "\"").replace("&#34;", "\"")).unwrap();
    assert_eq!(manifest["hook_attributes"]["url"], "https://carina.test/webhook");
    assert_eq!(manifest["redirect_url"], format!("http://{address}/created"));
    assert_eq!((&manifest["default_permissions"]["contents"], &manifest["public"]), (&"read".into(), &false.into()));

    assert_eq!(manifest["callback_urls"][0], "https://carina.test/sign-in/callback");

    let code = world.github.accept_manifest(&manifest);
    assert_eq!(get(address, &format!("/created?code={code}&state=another")).0, 403);
    assert_says(&get(address, &format!("/created?code={code}&state={state}")).1, &["/apps/carina/installations/new"]);
    assert!(setup.wait().unwrap().success());
    assert_says(&std::io::read_to_string(printed).unwrap(), &["2. Fill in [[access]]"]);
    let settings = std::fs::read_to_string(world.path("carina-service.toml")).unwrap();
    assert_says(&settings, &["/state/*\"", "role/carina-bot-plan", "role/carina-bot-apply"]);
    for file in ["carina-service.toml", "carina-service.pem"] {
        assert_eq!(std::fs::metadata(world.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    Ran::of(&mut world.binary(&["doctor", "--settings", "carina-service.toml"])).exits(0);
    let mut serve = world.binary(&["serve", "--settings", "carina-service.toml", "--listen", "127.0.0.1:0"]);
    let node = Node::start(&world, &mut serve);
    let mut visitor = super::dashboard::site::Visitor::new(&node.address);
    let callback = visitor.authorize("/", "writer");
    visitor.keep(&callback);
    assert_says(&visitor.page("/"), &["Sign out"]);
    let pull = world.propose("audit");
    node.send(&world);
    wait_until(|| plan_conclusion(&pull).as_deref() == Some("success"));
}

#[test]
fn it_overwrites_nothing() {
    let world = World::new();
    world.write("carina-service.pem", "an earlier key");
    let mut setup = world.binary(&SETUP);
    Ran::of(setup.args(["--github-url", &world.github.url()])).exits(1).says(&["carina-service.pem exists"]);
}

#[test]
fn it_warns_where_the_app_could_not_be_installed() {
    let world = World::new();
    let first_line = |more: &[&str]| {
        let mut setup = world.binary(&SETUP[..5]);
        let mut setup =
            setup.args(more).args(["--github-url", &world.github.url()]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(setup.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        setup.kill().and_then(|()| setup.wait()).unwrap();
        line
    };
    assert_says(&first_line(&[]), &["will belong to your own account", "If that is not acme,"]);
    assert_says(&first_line(&["--org", "other"]), &["will belong to other"]);
    assert_says(&first_line(&["--org", "ACME"]), &["Open this page"]);
}
