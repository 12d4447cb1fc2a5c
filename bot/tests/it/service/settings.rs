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
