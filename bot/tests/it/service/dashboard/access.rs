//! Who sees what, and what nobody sees.

use carina_testkit::aws::REGION;
use carina_testkit::github::{CLIENT_SECRET, Edits, Effect, Visibility};
use carina_testkit::process::Ran;
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::json;

use super::site::{APP, SETTINGS, Site, Visitor};
use crate::service::node::Node;
use crate::service::world::{LOG_GROUP, World, log_group, stack};

/// Every route that has something of a repository.
const ROUTES: [&str; 7] = [
    "/",
    "/search?q=aud",
    "/r/acme/infra",
    APP,
    "/r/acme/infra/progress?path=app",
    "/r/acme/infra/resource?path=app&address=awscc.logs.LogGroup%20audit",
    "/r/acme/infra/pull/1",
];

fn site_with_a_failure() -> Site {
    let site = Site::new();
    site.merge(&site.open(&log_group("app", "audit")));
    site.fail("taken");
    site
}

#[test]
fn no_route_gives_anything_to_someone_who_is_signed_out_or_lacks_access() {
    let site = site_with_a_failure();
    site.world.repo.set_visibility(Visibility::Public);
    let other = site.world.github.create_repo("acme/other", &Edits::new().write("README", ""));
    other.set_role("neighbour", "admin");
    let member = site.signed_in("triager");
    for route in ROUTES {
        assert!(
            member.page(route).contains(if route.contains("progress") { "failed" } else { "acme/infra" }),
            "{route}"
        );
    }

    let mut forged = member.clone();
    forged.cookies[0] = forged.cookies[0].replacen('=', "=AAAA", 1);
    let mut only_begun = Visitor::new(&site.node.address);
    only_begun.keep("/sign-in");
    only_begun.cookies[0] = only_begun.cookies[0].replace("carina-sign-in-1", "carina-session-1");
    let nobody = Visitor::new(&site.node.address);
    for route in ROUTES.iter().chain(&["/r/acme/absent", "/elsewhere"]) {
        let answer = nobody.get(route);
        assert_eq!(answer.status, 401, "{route}");
        assert_omits(
            &answer.body.replace("%20audit", "").replace("2520audit", ""),
            &["audit", "taken", "failed<", &site.world.bucket.name],
        );
        assert_eq!([forged.get(route).body, only_begun.get(route).body], [answer.body.clone(), answer.body]);
    }
    for outsider in ["stranger", "neighbour"].map(|login| site.signed_in(login)) {
        for route in ROUTES {
            let answer = outsider.get(route);
            assert_omits(&answer.body, &["acme/infra", "audit", "taken", &site.world.bucket.name]);
            if route.starts_with("/r/") {
                let absent = outsider.get(&route.replace("infra", "absent"));
                assert_eq!((answer.status, answer.body), (404, absent.body));
            }
        }
    }
    // Their own repository is no way into another's records.
    let neighbour = site.signed_in("neighbour");
    for route in &ROUTES[3..] {
        assert_eq!(neighbour.get(&route.replace("infra", "other")).status, 404, "{route}");
    }
    assert_omits(&site.node.metrics(), &["acme"]);
}

#[test]
fn a_repository_that_takes_anothers_name_does_not_get_its_records() {
    let world = World::new();
    let records = format!("s3://{}", world.bucket.name);
    let site = Site::of(world, &[("CARINA_RECORDS", &records)]);
    site.merge(&site.open(&log_group("app", "audit")));
    site.world.repo.rename("acme/renamed");
    site.world.github.create_repo("acme/infra", &Edits::new().write("README", "")).set_role("newcomer", "admin");
    let newcomer = site.signed_in("newcomer");
    assert_says(&newcomer.page("/r/acme/infra"), &["No stacks yet"]);
    assert_eq!([APP, "/r/acme/infra/pull/1"].map(|route| newcomer.get(route).status), [404, 404]);
    assert_says(&site.signed_in("writer").page("/r/acme/renamed/stack?path=app"), &["audit"]);
}

#[test]
fn a_sign_in_needs_its_own_state_and_verifier_and_leads_only_to_our_pages() {
    let site = Site::new();
    let (mut victim, mut other) = (Visitor::new(&site.node.address), Visitor::new(&site.node.address));
    let (own, foreign) = (victim.authorize("%2Fr%2Facme%2Finfra", "writer"), other.authorize("/", "stranger"));
    assert_eq!(Visitor::new(&site.node.address).get(&own).status, 400);
    assert_eq!(victim.get(&foreign).status, 400);
    // The state fits, and the code was given for another verifier.
    let mixed = format!("{}&state={}", foreign.split_once('&').unwrap().0, own.split_once("state=").unwrap().1);
    assert_eq!(victim.get(&mixed).status, 502);
    assert_says(&site.node.log(), &["bad_verification_code"]);
    assert_eq!(victim.get("/sign-in/callback?error=access_denied").status, 400);
    assert_eq!(site.world.github.user_tokens().len(), 0);

    let before = victim.clone();
    let signed_in = victim.keep(&own);
    assert_eq!(signed_in.location(), "/r/acme/infra");
    assert_says(signed_in.header("set-cookie"), &["HttpOnly", "SameSite=Lax", "Max-Age=28800"]);
    assert_eq!(before.get(&own).status, 502, "a code is good once");
    let token = site.world.github.user_tokens().remove(0);
    assert_omits(&(site.node.log() + &victim.cookies.concat() + &victim.page("/")), &[&token, CLIENT_SECRET]);

    for elsewhere in ["//evil.test", "https://evil.test/r/", "/%5Cevil.test", "/r/%5C..%5C", "/r/%0D%0AX:%20y"] {
        let callback = victim.authorize(elsewhere, "writer");
        assert_eq!(victim.keep(&callback).location(), "/", "{elsewhere}");
    }
}

#[test]
fn any_node_takes_a_session_and_asks_github_what_it_may_see() {
    let site = site_with_a_failure();
    let (writer, reviewer, admin) = (site.signed_in("writer"), site.signed_in("reviewer"), site.signed_in("admin"));
    let records = format!("s3://{}", site.world.bucket.name);
    let mut command = site.world.configured("serve");
    command.envs(SETTINGS).envs([
        ("CARINA_DATA_DIR", "second"),
        ("CARINA_CATCH_UP_INTERVAL", "off"),
        ("CARINA_RECORDS", &records),
    ]);
    let second = Node::start(&site.world, &mut command);
    let there = |visitor: &Visitor| Visitor { address: second.address.clone(), ..visitor.clone() };

    site.world.github.inject("GET", "/user/installations", 4, Effect::Status(502));
    let unsure = there(&writer).get(APP);
    assert_eq!(unsure.status, 503);
    assert_omits(&unsure.body, &["audit"]);
    assert_says(&there(&writer).page(APP), &["audit", "already exists"]);
    assert!(!site.world.path("second/git").exists(), "it has fetched");

    site.world.repo.remove_role("reviewer");
    assert_eq!(there(&reviewer).get(APP).status, 404);

    assert_eq!(Visitor::new(&second.address).send("POST", "/sign-out").header("set-cookie"), "");
    assert_says(admin.send("POST", "/sign-out").header("set-cookie"), &["Max-Age=0"]);
    assert_eq!([admin.get(APP).status, there(&admin).get(APP).status], [401, 401]);
}

#[test]
fn no_page_holds_a_secret_and_hostile_text_stays_text() {
    const DIR: &str = "x<img src=y>\"'&";
    const SECRETS: [&str; 3] = ["marked-hunter2", "named-hunter2", "later-hunter2"];
    let site = Site::new();
    let parameter = |name: &str, path: &str, value: &str| {
        format!("let {name} = awscc.ssm.Parameter {{\n  name = '{path}'\n  type = 'String'\n  value = {value}\n}}\n")
    };
    let source = |password: &str, more: &str| {
        let marked = parameter("marked", "/marked", "secret('marked-hunter2')");
        let named = parameter("named", "/db_password", &format!("'{password}'"));
        let hostile = parameter("hostile", "/hostile", "'</td><script>alert(1)</script>\u{202e}'");
        format!(
            "{marked}{named}{hostile}{more}exports {{\n  copy = \"is ${{named.value}}\"\n  page = hostile.value\n}}\n"
        )
    };
    let groups =
        "for key, name in { '<b onclick=z>' = 'taken' } {\n  awscc.logs.LogGroup { log_group_name = name }\n}\n";
    let file = format!("{DIR}/main.crn");
    let first =
        stack(Edits::new().write(&file, &source("named-hunter2", "")), DIR, &site.world.bucket.name, "<i>.json");
    site.merge(&site.open(&first));
    let failing = site.open(&Edits::new().write(&file, &source("named-hunter2", groups)));
    site.world.cloud.sandbox.plant(REGION, LOG_GROUP, json!({ "LogGroupName": "taken" })).unwrap();
    site.merge(&failing);
    site.world.repo.push("main", "writer", &Edits::new().write(&file, &source("later-hunter2", groups)));
    site.open(&Edits::new().write("app/broken.crn", "let <svg onload=w> = 1\n"));
    let lock = json!({ "id": "1; rm -rf", "operation": "<u>", "who": "<marquee>", "created": "2020-01-01T00:00:00Z", "expires": "2999-01-01T00:00:00Z" });
    site.world.bucket.put("app.json.lock", lock.to_string());

    let starts = [
        "/",
        "/search?q=a",
        "/search?q=hunter2",
        "/search?q=%22%3E%3Cimg%20src=y%3E",
        "/r/acme/infra/pull/1?filter=%22%3E%3Cimg",
    ];
    let pages = site.signed_in("writer").crawl(&starts);
    for (path, page) in &pages {
        assert_eq!(page.status, 200, "{path}");
        assert_omits(&page.body, &SECRETS);
        assert_omits(
            &page.body,
            &[
                "<img src=y",
                "<script",
                "<b onclick",
                "<svg onload",
                "<marquee",
                "<u>",
                "<i>",
                "\u{202e}",
                "rm -rf",
                "_secret:",
            ],
        );
        assert_says(page.header("content-security-policy"), &["default-src 'none'", "frame-ancestors 'self'"]);
        assert_eq!(page.header("cache-control"), "no-store");
    }
    let all = String::from_iter(pages.iter().map(|(_, page)| page.body.as_str()));
    let escaped =
        ["x&#60;img src=y&#62;", "&#60;script&#62;", "&#60;b onclick", "&lt;svg onload", "&#60;marquee", "\\u{202e}"];
    assert_says(&all, &escaped);
    assert_says(&all, &["(secret)", "The plan that waits", "What went wrong"]);
    assert_says(&pages.iter().find(|(path, _)| path.ends_with("hunter2")).unwrap().1.body, &["Nothing found"]);
    let shown_only = ["resources/", "plans/", "/history/"];
    for key in site.world.bucket.keys().iter().filter(|key| shown_only.iter().any(|folder| key.contains(folder))) {
        assert_omits(&site.world.bucket.get(key).unwrap(), &SECRETS);
    }
}

#[test]
fn it_is_off_until_all_three_settings_are_there() {
    let world = World::new();
    for (missing, key) in ["public_url", "github_client_id", "github_client_secret"].into_iter().enumerate() {
        let given = SETTINGS.into_iter().enumerate().filter(|(position, _)| *position != missing);
        Ran::of(world.configured("serve").envs(given.map(|(_, pair)| pair))).fails(&[&format!("`{key}` is not set")]);
    }
    let mut with_path = world.configured("serve");
    with_path.envs(SETTINGS).env("CARINA_PUBLIC_URL", "https://ops.test/carina");
    Ran::of(&mut with_path).ends(2, &["write only \"https://ops.test\""]);

    let node = world.serve_with(&SETTINGS[..1]);
    let pull = world.propose("audit");
    node.deliver(&world);
    assert_omits(&crate::service::world::plan_comment(&pull), &["carina.test"]);
    for route in ROUTES.iter().chain(&["/sign-in", "/assets/style.css"]) {
        assert_eq!(Visitor::new(&node.address).get(route).status, 404);
    }
}

#[test]
fn over_https_the_cookies_are_secure() {
    let site = Site::of(World::new(), &[("CARINA_PUBLIC_URL", "https://carina.test/")]);
    let begun = Visitor::new(&site.node.address).get("/sign-in");
    assert_says(begun.header("set-cookie"), &["__Host-", "Secure", "Path=/"]);
    assert_says(
        &begun.location(),
        &["redirect_uri=https%3A%2F%2Fcarina.test%2Fsign-in%2Fcallback", "code_challenge_method=S256"],
    );
}
