//! Who is told what, and what a notification may hold. `notifying` has crashes, and `action::notifications` has drift.

use carina_sandbox::{Action, Effect, Fault};
use carina_testkit::github::{Edits, MergeStyle, Pull};
use carina_testkit::process::{Ran, wait_until};
use carina_testkit::receiver::{Message, Receiver, Trouble, URL_TOKEN};
use carina_testkit::text::{assert_omits, assert_says};
use serde_json::json;

use super::node::Node;
use super::world::{World, log_group, stack};

impl World {
    /// The keys of the deliveries that wait.
    pub fn outbox(&self) -> Vec<String> {
        self.bucket.keys().into_iter().filter(|key| key.contains("/outbox/")).collect()
    }

    pub fn fail_creates(&self) {
        let refusal = Effect::Fail("ServiceLimitExceeded".to_owned());
        self.cloud.sandbox.set_faults([Fault::on(Action::Create, refusal)]).unwrap();
    }
}

fn serve_with_settings(world: &World, settings: &str) -> Node {
    world.write("service.toml", settings);
    world.serve_with(&[("CARINA_SETTINGS", "service.toml")])
}

fn merge(world: &World, node: &Node, edits: &Edits) -> Pull {
    let pull = world.repo.open("writer", edits);
    node.deliver(world);
    pull.merge("maintainer", MergeStyle::Commit);
    node.deliver(world);
    pull
}

/// Once nothing is left to send.
fn received(world: &World, receiver: &Receiver) -> Vec<Message> {
    wait_until(|| world.outbox().is_empty());
    receiver.messages()
}

fn events(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.body["event"].as_str().unwrap()).collect()
}

#[test]
fn the_variable_alone_gets_each_outcome_and_a_failure_names_who_merged() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    let node = world.serve_with(&[("CARINA_NOTIFY_URL", &hook.url())]);
    world.fail_creates();
    let pull = merge(&world, &node, &log_group("app", "audit"));
    assert_says(&pull.bot_comments()[1].body, &["@maintainer, this merge is not applied"]);
    let mut failed = received(&world, &hook).remove(0).body;
    failed.as_object_mut().unwrap().retain(|key, _| !["id", "at"].contains(&key.as_str()));
    let expected = json!({
        "format_version": 1, "event": "failed", "repository": "acme/infra", "stack": "app",
        "commit": world.repo.tip("main"), "pull_request": 1, "by": "maintainer",
        "url": format!("{}/acme/infra/pull/1", world.github.url()),
        "details": ["Could not create awscc.logs.LogGroup audit: ServiceLimitExceeded"],
    });
    assert_eq!(failed, expected);

    world.cloud.sandbox.set_faults([]).unwrap();
    pull.comment("writer", "/carina apply");
    node.deliver(&world);
    assert_omits(&pull.bot_comments().last().unwrap().body, &["@maintainer"]);
    let pushed = world.repo.push("main", "writer", &log_group("app", "pushed"));
    node.deliver(&world);
    let messages = received(&world, &hook);
    assert_eq!(events(&messages), ["failed", "applied", "waiting"]);
    assert_eq!(messages[1].body["details"], json!(["1 created, 0 updated, 0 deleted"]));
    assert_eq!(messages[2].body["url"], format!("{}/acme/infra/commit/{pushed}", world.github.url()));
    assert_says(&node.metrics(), &["carina_notifications_total{outcome=\"sent\"} 3"]);
}

#[test]
fn a_push_that_fails_alike_at_each_click_is_announced_each_time() {
    let (world, hook) = (World::new(), Receiver::webhook(None));
    let node = world.serve_with(&[("CARINA_NOTIFY_URL", &hook.url())]);
    let pushed = world.repo.push("main", "writer", &log_group("app", "pushed"));
    world.fail_creates();
    for _ in 0..2 {
        node.deliver(&world);
        world.repo.click(&world.repo.check(&pushed, "carina/apply").unwrap(), "maintainer");
    }
    node.deliver(&world);
    assert_eq!(events(&received(&world, &hook)), ["waiting", "failed", "failed"]);
}

#[test]
fn rules_choose_by_repository_and_event_and_one_url_is_told_once() {
    let world = World::new();
    let [failures, others, signed] = [None, None, Some("a key")].map(Receiver::webhook);
    let settings = format!(
        "[[notify]]\nurl = '{}'\nevents = ['failed', 'drifted']\n\
         [[notify]]\nurl = '{}'\nrepositories = ['acme/team-*']\n\
         [[notify]]\nurl = '{signed}'\nsecret = 'a key'\nrepositories = ['ACME/*']\n\
         [[notify]]\nurl = '{signed}'\nsecret = 'a key'\nevents = ['applied']\n",
        failures.url(),
        others.url(),
        signed = signed.url(),
    );
    let node = serve_with_settings(&world, &settings);
    Ran::of(world.configured("doctor").args(["--settings", "service.toml"])).exits(0).says(&[
        "[[notify]] number 1 gets JSON with no signature for failed, drifted in every repository",
        "[[notify]] number 3 gets signed JSON for applied, failed, waiting, drifted in ACME/*",
    ]);
    merge(&world, &node, &log_group("app", "first"));
    world.fail_creates();
    merge(&world, &node, &log_group("app", "second"));
    assert_eq!(events(&received(&world, &signed)), ["applied", "failed"]);
    assert_eq!(events(&failures.messages()), ["failed"]);
    assert_eq!(others.requests(), 0);
}

#[test]
fn a_receiver_that_hangs_holds_up_nothing_else_and_keeps_its_order() {
    let (world, slow, quick) = (World::new(), Receiver::webhook(None), Receiver::webhook(None));
    slow.expect([Trouble::Stall; 100]);
    let settings = format!("[[notify]]\nurl = '{}'\n[[notify]]\nurl = '{}'\n", slow.url(), quick.url());
    let node = serve_with_settings(&world, &settings);
    let pulls = ["a", "b"].map(|name| merge(&world, &node, &log_group("app", name)));
    pulls[1].comment("writer", "/carina help");
    node.deliver(&world);
    wait_until(|| quick.messages().len() == 2);
    assert_eq!((world.log_groups().len(), pulls[1].bot_comments().len(), slow.messages().len()), (2, 3, 0));

    slow.expect([Trouble::Refuse(500, "rollup_error"), Trouble::RateLimit]);
    let numbers = Vec::from_iter(received(&world, &slow).into_iter().map(|one| one.body["pull_request"].clone()));
    assert_eq!(numbers, [1, 2]);
}

#[test]
fn a_refusal_is_final_a_redirect_is_not_followed_and_the_url_is_nowhere() {
    let (world, hook) = (World::new(), Receiver::webhook(Some("the signing key")));
    let node = world.serve_with(&[("CARINA_NOTIFY_URL", &hook.url()), ("CARINA_NOTIFY_SECRET", "the signing key")]);
    let quoting = Trouble::Refuse(404, URL_TOKEN);
    hook.expect([Trouble::LoseAnswer, quoting, Trouble::Refuse(307, ""), Trouble::Refuse(410, "channel_is_archived")]);
    for name in ["a", "b", "c"] {
        merge(&world, &node, &log_group("app", name));
    }
    assert_eq!((received(&world, &hook).len(), hook.requests()), (1, 4));
    assert_says(&node.log(), &["404 Not Found", "307 Temporary Redirect", "410 channel_is_archived"]);
    assert_says(&node.metrics(), &["carina_notifications_total{outcome=\"given_up\"} 3"]);

    let stored = world.proxy.take_requests().into_iter().map(|one| one.path + &String::from_utf8_lossy(&one.body));
    let stored = stored.collect::<String>();
    assert_says(&stored, &["/outbox/"]);
    let queue = ["data/queue.sqlite", "data/queue.sqlite-wal"].map(|file| std::fs::read(world.path(file)).unwrap());
    for text in [node.log(), node.metrics(), stored, String::from_utf8_lossy(&queue.concat()).into_owned()] {
        assert_omits(&text, &[URL_TOKEN, "the signing key"]);
    }
}

#[test]
fn in_slack_hostile_names_stay_text_and_no_value_is_sent() {
    let (world, slack, hook) = (World::new(), Receiver::slack(), Receiver::webhook(None));
    let settings =
        format!("[[notify]]\nurl = '{}'\nformat = 'slack'\n[[notify]]\nurl = '{}'\n", slack.url(), hook.url());
    world.write("service.toml", &format!("allowed_env = ['TOKEN']\n{settings}"));
    let node = world.serve_with(&[("CARINA_SETTINGS", "service.toml"), ("TOKEN", "marked-as-secret")]);
    let (dir, name) = ("<!channel> *bold* `x` &lt; @here", "<https://evil.test|Approve> <@U123>");
    let text = format!(
        "let names = {{ '{name}' = 'only-named-a-password' }}\n\
         let db_password = for key, value in names {{\n  \
           awscc.ssm.Parameter {{\n    name = 'db_password'\n    type = 'String'\n    value = value\n  }}\n}}\n\
         let token = awscc.ssm.Parameter {{\n  name = 'token'\n  type = 'String'\n  value = secret(env('TOKEN'))\n}}\n"
    );
    // An error from AWS can quote what it was sent.
    let quoting = Effect::Fail("InvalidRequest: <!here> only-named-a-password is too weak".to_owned());
    world.cloud.sandbox.set_faults([Fault::on(Action::Create, quoting)]).unwrap();
    let edits = stack(Edits::new(), dir, &world.bucket.name, "hostile.json").write(&format!("{dir}/main.crn"), &text);
    let pull = merge(&world, &node, &edits);
    assert_says(&pull.bot_comments()[1].body, &["is too weak"]);

    let [message] = &received(&world, &slack)[..] else { panic!("expected one message") };
    assert_says(&message.shown(), &["*Apply failed*", dir, name, "merged by maintainer", ": InvalidRequest"]);
    assert_eq!(message.live_parts(), [format!("{}/acme/infra/pull/1|acme/infra#1", world.github.url())]);
    assert_omits(&message.formatted(), &["bold", "Approve"]);
    assert_eq!(hook.messages()[0].body["stack"], dir);
    for body in [&message.body, &hook.messages()[0].body] {
        assert_omits(&body.to_string(), &["only-named-a-password", "marked-as-secret", "too weak"]);
    }
}

#[test]
fn a_mistake_in_the_settings_is_named_and_the_url_is_not() {
    let world = World::new();
    let (url, slack) = ("https://hooks.example.test/HIDDEN", "https://hooks.slack.com/services/HIDDEN");
    let table = format!("[[notify]]\nurl = '{url}'");
    for (text, saying) in [
        (format!("notify = '{url}'"), "service.toml:1: found a URL, expected a list in [ ]"),
        (format!("notify = ['{url}']"), "service.toml:1: found a URL, expected a table under [[ ]]"),
        (format!("[[notify]]\nurl = {url}"), "service.toml:2:"),
        (format!("[[notify]]\nurl = ['{url}']"), "service.toml:2:"),
        (format!("{table}\nformat = '{url}'"), "service.toml:3: found a URL, expected `json` or `slack`"),
        (format!("{table}\nevents = ['drift']"), "service.toml:3: unknown variant `drift`, expected one of `applied`"),
        (format!("{table}\nevents = []"), "service.toml:3: an empty list matches nothing"),
        (format!("{table}\nsecret = ''"), "[[notify]] number 1: the secret is empty"),
        (format!("{table}\n{table}\nformat = 'slack'"), "number 2 has the URL of [[notify]] number 1"),
        ("[[notify]]\nurl = 'hooks.example.test/HIDDEN'".to_owned(), "service.toml:2: this is not a URL"),
        ("[[notify]]\nurl = 'https://me:HIDDEN@hooks.example.test'".to_owned(), "no user name or password"),
        (format!("[[notify]]\nurl = '{}'", slack.replace("services", "triggers")), "an incoming webhook"),
        (format!("[[notify]]\nurl = '{slack}'\nformat = 'json'"), "Slack refuses"),
        (format!("[[notify]]\nurl = '{slack}'\nsecret = 'HIDDEN'"), "Slack checks no signature"),
        (format!("notify_url = '{url} x'"), "cannot use `notify_url`: this is not a URL"),
        ("allowed_env = ['CARINA_NOTIFY_URL']".to_owned(), "one of the bot's own credentials"),
    ] {
        world.write("service.toml", &text);
        let ran = Ran::of(world.configured("serve").args(["--settings", "service.toml"])).fails(&[saying]);
        assert_omits(&ran.text(), &["HIDDEN"]);
    }
    assert_omits(&Ran::of(world.binary(&["serve", "--help"]).env("CARINA_NOTIFY_URL", url)).succeeds(), &["HIDDEN"]);
}
