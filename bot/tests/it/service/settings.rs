//! Where settings come from, and what is said about wrong ones.

use carina_testkit::github::{APP_ID, WEBHOOK_SECRET, private_key_pem};
use carina_testkit::process::{Ran, wait_until};

use super::node::Node;
use super::world::{World, plan_conclusion};

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let world = World::new();
    world.write("etc/key.pem", &private_key_pem());
    let text = format!(
        "\u{feff}listen = 'nowhere'\nrepositories = ['other/*']\ngithub_app_id = {APP_ID}\n\
         github_private_key_file = 'key.pem'\nwebhook_secret = '{WEBHOOK_SECRET}'\ngithub_url = '{}'\n",
        world.github.url()
    );
    world.write("etc/service.toml", &text.replace('\n', "\r\n"));
    let mut command = world.binary(&["serve", "--settings", "etc/service.toml", "--listen", "127.0.0.1:0"]);
    let node =
        Node::start(&world, command.envs([("CARINA_LISTEN", "elsewhere"), ("CARINA_REPOSITORIES", "a/b, ACME/*")]));
    let pull = world.propose("audit");
    node.send(&world);
    wait_until(|| plan_conclusion(&pull).as_deref() == Some("success"));
}

#[test]
fn the_key_may_be_a_variable_with_its_line_breaks_written_out() {
    let world = World::new();
    let mut doctor = world.configured("doctor");
    doctor.env_remove("CARINA_GITHUB_PRIVATE_KEY_FILE");
    Ran::of(doctor.env("CARINA_GITHUB_PRIVATE_KEY", private_key_pem().replace('\n', "\\n"))).exits(0);
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line() {
    let world = World::new();
    let grant = "[[access]]\nrepositories = ['acme/*']";
    for (text, saying) in [
        ("\nrepos = []", "service.toml:2: unknown field `repos`"),
        ("repositories = ['infra']", "service.toml:1: \"infra\" is not OWNER/REPO"),
        ("drift_interval = 'daily'", "such as \"10m\""),
        ("plan_workers = 0", "service.toml:1:"),
        ("plan_workers = '2'", "expected a whole number from 1 to 65535"),
        ("git_cache_mb = '2'", "expected a whole number"),
        ("\nwebhook_secret =\u{a0}'987654321'", "service.toml:2: this line has a no-break space (U+00A0)"),
        ("allowed_env = ['AWS_SECRET_ACCESS_KEY']", "one of the bot's own credentials"),
        ("webhook_secret = 987654321", "service.toml:1: put it in quotes"),
        ("webhook_secret = '987654321", "service.toml:1:"),
        (&format!("{grant}\nstate = ['s3://states']"), "service.toml:3: \"s3://states\" matches no state"),
        (&format!("{grant}\nplan_role = 'reader'"), "service.toml:3: \"reader\" is not a role's ARN"),
        (&format!("{grant}\nstate = ['s3://states/*']"), "missing field `plan_role`"),
    ] {
        world.write("service.toml", text);
        let ran = Ran::of(world.configured("serve").args(["--settings", "service.toml"])).exits(1).says(&[saying]);
        assert!(!ran.text().contains("987654321"), "{}", ran.text());
    }
}

#[test]
fn a_missing_or_useless_setting_says_what_to_do() {
    let world = World::new();
    world.write("public.pem", "-----BEGIN PUBLIC KEY-----\n");
    let without = |name| Ran::of(world.configured("serve").env_remove(name)).exits(1);
    without("CARINA_REPOSITORIES").says(&["`repositories` is not set", "set CARINA_REPOSITORIES"]);
    for (name, value, saying) in [
        ("CARINA_WEBHOOK_SECRET", "", "`webhook_secret` is not set"),
        ("CARINA_GITHUB_PRIVATE_KEY_FILE", "public.pem", "cannot use public.pem: it is not an RSA private key"),
        ("CARINA_GITHUB_PRIVATE_KEY_FILE", "/dev/zero", "over 1 MiB"),
        ("CARINA_GITHUB_URL", "github.test", "is not a URL for GitHub"),
        ("CARINA_QUEUE_URL", "jobs", "FIFO"),
    ] {
        Ran::of(world.configured("serve").env(name, value)).exits(1).says(&[saying]);
    }
}

#[test]
fn the_sandbox_is_not_paired_with_a_real_queue() {
    let world = World::new();
    // Not a FIFO queue's name, so nothing is sent even where the pair is let through.
    let trial = |command: &str| {
        let mut trial = world.configured(command);
        trial.args(["--sandbox", "trial"]).env("CARINA_QUEUE_URL", "jobs").env_remove("AWS_ENDPOINT_URL");
        trial
    };
    let refusal = ["the sandbox does not simulate SQS"];
    for command in ["serve", "doctor"] {
        Ran::of(&mut trial(command)).fails(&refusal);
        Ran::of(trial(command).env("AWS_ENDPOINT_URL_SQS", "")).fails(&refusal);
        for name in ["AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"] {
            let mut trial = trial(command);
            Ran::of(trial.env(name, world.proxy.url())).exits(1).says(&["must be the URL of a FIFO queue"]);
            Ran::of(trial.env("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")).fails(&refusal);
        }
    }
}

#[test]
fn doctor_and_the_service_always_name_the_sandbox() {
    let world = World::new();
    let trial = |command: &str| {
        let mut trial = world.configured(command);
        trial.args(["--sandbox", "trial", "--queue-url", ""]).env("CARINA_QUEUE_URL", "jobs");
        trial
    };
    assert!(Ran::of(&mut trial("doctor")).stderr.starts_with("Using the sandbox in trial, not AWS.\n"));
    let log = Node::start(&world, &mut trial("serve")).log();
    assert!(log.contains("using the sandbox in"), "{log}");
}
