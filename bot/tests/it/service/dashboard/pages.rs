//! What the pages and the metrics say.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::{Ran, signal, wait_until};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::json;

use super::site::{APP, Site, URL, Visitor};
use crate::service::world::{LOCK_KEY, LOG_GROUP, World, exchange, log_group, plan_comment, stack};

fn counted(site: &Site, status: &str, number: usize) {
    wait_until(|| site.node.metrics().contains(&format!("carina_stacks{{status=\"{status}\"}} {number}\n")));
}

#[test]
fn a_failure_shows_with_its_cause_until_it_is_put_right() {
    let site = Site::new();
    counted(&site, "never_applied", 1);
    let visitor = site.signed_in("writer");
    assert_says(&visitor.page("/"), &["Nothing needs a person", "1 stack"]);

    let pull = site.fail("taken");
    counted(&site, "failed", 1);
    let link = format!("href=\"{}/acme/infra/pull/1\"", site.world.github.url());
    assert_says(&visitor.page_with("/", "1 stack needs a person"), &["already exists", "/carina apply app", &link]);

    site.world.cloud.sandbox.vanish(LOG_GROUP, "taken").unwrap();
    pull.comment("writer", "/carina apply app");
    site.node.deliver(&site.world);
    counted(&site, "failed", 0);
    counted(&site, "current", 1);
    visitor.page_with("/", "Nothing needs a person");
    assert_says(&visitor.page(APP), &["1 added", "1 to add", &site.world.repo.tip("main")[..7]]);
}

#[test]
fn a_running_apply_shows_its_progress_and_leaves_none_behind() {
    let site = Site::new();
    let pull = site.open(&log_group("app", "slow"));
    let visitor = site.signed_in("writer");
    site.world.make_operations_take(Duration::from_secs(12));
    pull.merge("writer", MergeStyle::Commit);
    site.node.send(&site.world);
    let progress = "/r/acme/infra/progress?path=app";
    assert_says(
        &visitor.page_with(progress, "0 of 1 step done"),
        &["awscc.logs.LogGroup slow", "http-equiv=\"refresh\""],
    );
    assert_omits(&visitor.page("/"), &["has the state locked"]);
    assert_omits(&visitor.page_with(progress, "The apply has ended"), &["http-equiv"]);
    site.node.wait_until_idle();
    assert!(!site.world.bucket.keys().iter().any(|key| key.contains("/progress/")));
}

#[test]
fn a_plan_that_is_too_long_for_its_comment_is_here_in_full() {
    let site = Site::new();
    let value = |n: usize| format!("value-{n}-{}", "x".repeat(150));
    let parameter =
        |n| format!("let p{n} = awscc.ssm.Parameter {{ name = '/p/{n}'  type = 'String'  value = '{}' }}\n", value(n));
    let pull = site.open(&Edits::new().write("app/many.crn", &String::from_iter((0..600).map(parameter))));
    let link = format!("({URL}/r/acme/infra/pull/1)");
    assert_says(&plan_comment(&pull), &["too long to show whole", &link]);
    assert_says(&pull.check("carina/plan").unwrap().summary, &[&link]);

    let visitor = site.signed_in("writer");
    let pages = [1, 2].map(|page| visitor.page(&format!("/r/acme/infra/pull/1?page={page}")));
    assert_says(&pages[0], &["600 to add", "Page 1 of 2", "Merging applies this plan"]);
    assert!((0..600).all(|n| pages.iter().filter(|page| page.contains(&value(n))).count() == 1));
    let filtered = visitor.page("/r/acme/infra/pull/1?filter=VALUE-599-&kind=add");
    assert_says(&filtered, &["1 of 600", &value(599)]);
    assert_says(&visitor.page("/r/acme/infra/pull/1?kind=destroy&page=x"), &["No change fits"]);

    site.world.repo.push("main", "writer", &Edits::new().write("app/many.crn", "\n"));
    pull.push(&Edits::new().write("README", "again"));
    site.node.deliver(&site.world);
    assert_omits(&visitor.page_with("/r/acme/infra/pull/1", "many.crn"), &["600 to add"]);
}

#[test]
fn a_resource_keeps_its_history_through_a_rename() {
    let site = Site::new();
    let group = |name: &str, days: u32, more: &str| {
        let text = format!(
            "let {name} = awscc.logs.LogGroup {{ log_group_name = '/shop/a'  retention_in_days = {days} }}\n{more}"
        );
        site.merge(&site.open(&Edits::new().write("app/main.crn", &text)));
    };
    group("old", 7, "let other = awscc.logs.LogGroup { log_group_name = 'unrelated' }\n");
    let rest = "let other = awscc.logs.LogGroup { log_group_name = 'unrelated' }\nmoved { from = awscc.logs.LogGroup 'old'  to = awscc.logs.LogGroup 'new' }\n";
    group("new", 14, rest);
    group("new", 30, rest);
    let visitor = site.signed_in("writer");
    let found = visitor.page("/search?q=log-group:/SHOP/a");
    assert_says(&found, &["1 resource with", "address=awscc.logs.LogGroup%20new"]);
    let history = visitor.page("/r/acme/infra/resource?path=app&address=awscc.logs.LogGroup%20new");
    assert_says(&history, &["14 -&#62; 30", "7 -&#62; 14", "moved from: old", "1 added"]);
    assert_omits(&history, &["unrelated"]);
}

#[test]
fn what_cannot_be_read_is_not_shown_as_well() {
    let site = Site::new();
    site.merge(&site.open(&log_group("app", "audit")));
    let visitor = site.signed_in("writer");
    let key_with = |part: &str| site.world.bucket.keys().into_iter().find(|key| key.contains(part)).unwrap();
    for part in ["/history/", "/resources/", "ledger.json", "/plans/"] {
        site.world.bucket.put(&key_with(part), "{");
    }
    assert_says(&visitor.page_with("/", "1 stack needs a person"), &["ledger.json is not a record"]);
    let page = visitor.page(APP);
    assert_says(&page, &[&key_with("/history/"), &key_with("/resources/")]);
    assert_omits(&page, &["None is recorded", "No apply has changed"]);
    assert_eq!(visitor.get("/r/acme/infra/pull/1").status, 502);

    site.world.bucket.put(&key_with("stacks.json"), "{");
    assert_omits(&visitor.page_with("/", "cannot be read in full"), &["Nothing needs a person", "No stacks yet"]);
    // The next job writes the list again.
    site.merge(&site.open(&Edits::new().write("README", "")));
    visitor.page_with("/", "1 stack needs a person");
}

#[test]
fn among_many_stacks_the_first_page_reads_few_and_still_finds_a_lock() {
    let world = World::new();
    let many = (0..150)
        .fold(Edits::new(), |edits, n| stack(edits, &format!("s{n}"), &world.bucket.name, &format!("{n}.json")));
    world.repo.push("main", "writer", &many);
    world.github.take_events();
    let site = Site::of(world, &[]);
    counted(&site, "never_applied", 151);
    let lock = json!({ "id": "7", "operation": "apply", "who": "alice@laptop", "created": "2020-01-01T00:00:00Z", "expires": "2999-01-01T00:00:00Z" });
    site.world.bucket.put(LOCK_KEY, lock.to_string());
    let visitor = site.signed_in("writer");
    assert_says(&visitor.page_with("/", "alice@laptop"), &["carina-bot force-unlock 7 app"]);

    site.world.bucket.delete(LOCK_KEY);
    site.world.proxy.take_requests();
    visitor.page_with("/", "Nothing needs a person");
    let requests = site.world.proxy.take_requests().len();
    assert!((1..30).contains(&requests), "{requests}");
}

#[test]
fn what_the_release_recorded_is_shown_with_no_fetch() {
    let (world, fixtures) = (World::new(), Path::new("tests/fixtures/records-1"));
    for file in crate::pull_requests::stored_formats::files_below(fixtures) {
        let key = format!("carina-bot/{}", file.strip_prefix(fixtures).unwrap().display());
        world.bucket.put(&key, std::fs::read(&file).unwrap());
    }
    let records = format!("s3://{}", world.bucket.name);
    // The fixtures' state is in a bucket of another name, which is only asked for a lock.
    let site = Site::of(world, &[("CARINA_RECORDS", &records), ("CARINA_CATCH_UP_INTERVAL", "off")]);
    let visitor = site.signed_in("writer");
    assert_says(&visitor.page("/"), &["1 stack needs a person", "holds the stack", "/carina unlock app"]);
    assert_says(&visitor.page("/r/acme/infra"), &["the stacks that have a history", "/r/acme/infra/pull/2"]);
    assert_says(&visitor.page(APP), &["made from the history", "before the merge", "awscc.ssm.Parameter"]);
    assert_says(&visitor.page("/r/acme/infra/pull/2"), &["before the dashboard was on", "It changes nothing"]);
    assert_says(&visitor.page("/search?q=parameter"), &["resources with"]);
    assert!(!site.world.path("data/git").exists());
}

#[test]
fn a_plan_from_before_the_dashboard_was_on_is_shown_masked() {
    let world = World::new();
    let parameter =
        "let db = awscc.ssm.Parameter { name = 'db_password'  type = 'String'  value = 'typed-in-clear' }\n";
    let node = world.serve();
    world.repo.open("writer", &Edits::new().write("app/db.crn", parameter));
    node.deliver(&world);
    drop(node);
    let site = Site::of(world, &[]);
    let page = site.signed_in("writer").page("/r/acme/infra/pull/1");
    assert_says(&page, &["before the dashboard was on", "1 to add", "(secret)"]);
    assert_omits(&page, &["typed-in-clear"]);
}

#[test]
fn the_demo_has_a_stack_of_each_status_and_answers_only_on_loopback() {
    let world = World::new();
    Ran::of(&mut world.binary(&["demo", "--serve", "--listen", "0.0.0.0:0"])).ends(2, &["only on loopback"]);
    let mut demo = world.binary(&["demo", "--serve"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(demo.stdout.take().unwrap()).lines();
    let first = printed.next().unwrap().unwrap();
    let address = first.split_once("http://").unwrap().1.trim_end_matches('/');
    let pages = Visitor::new(address).crawl(&["/"]);
    let mut rebound = std::net::TcpStream::connect(address).unwrap();
    std::io::Write::write_all(&mut rebound, b"GET / HTTP/1.1\r\nHost: evil.test\r\nConnection: close\r\n\r\n").unwrap();
    let (rebound, webhook) = (std::io::read_to_string(rebound).unwrap(), exchange(address, "POST /webhook", "\r\n").0);
    signal(demo.id(), "INT");
    assert!(demo.wait().unwrap().success());

    assert!(rebound.starts_with("HTTP/1.1 403") && webhook == 404, "{rebound}");
    // A stack that only an open pull request adds has no page, and the demo has none such.
    assert_eq!(Vec::from_iter(pages.iter().filter(|(_, page)| page.status != 200).map(|(path, _)| path)), [""; 0]);
    let repository = &pages.iter().find(|(path, _)| path == "/r/demo/shop").unwrap().1.body;
    for status in ["failed", "waiting", "held", "drifted", "applying", "never_applied", "current", "locked"] {
        assert_says(repository, &[&format!("badge {status}")]);
    }
    assert_eq!(repository.matches("class=\"edge\"").count(), 6);
}

#[test]
fn a_stack_whose_backend_has_a_mistake_needs_a_person() {
    let site = Site::new();
    site.merge(&site.open(&Edits::new().write("mail/main.crn", "backend s3 { bukcet = 'x'  key = 'mail.json' }\n")));
    counted(&site, "failed", 1);
    let visitor = site.signed_in("writer");
    assert_says(&visitor.page_with("/", "1 stack needs a person"), &["mail", "block has a mistake"]);
    assert_says(&visitor.get("/r/acme/infra/stack?path=mail").body, &["no usable state", "block has a mistake"]);
}

#[test]
fn a_missing_records_bucket_is_not_taken_for_an_empty_one() {
    let world = World::new();
    let checkout = tempfile::tempdir().unwrap();
    world.repo.shallow_checkout(checkout.path());
    for command in ["status", "history"] {
        let mut command = world.binary(&[command, "--records", "s3://misspelt/x"]);
        let output = command.current_dir(checkout.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_says(&printed, &["cannot read the records in s3://misspelt/"]);
    }
}
