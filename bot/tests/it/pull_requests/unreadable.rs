//! What cannot be read is an error for the stacks that need it, and for no others.

use std::path::Path;
use std::process::Command;

use carina_testkit::github::{Edits, MergeStyle};

use super::world::*;

#[test]
fn a_new_stack_that_cannot_be_read_fails_the_check_and_once_merged_blocks_no_other() {
    let world = one_stack();
    let text = source("new", &parameter("n", "1"));
    let wide: String = text.chars().flat_map(|character| [character, '\0']).collect();
    for (edits, cause) in [
        (Edits::new().write("new/main.crn", &wide), "UTF-16"),
        (Edits::new().write("new/main.crn", &format!("/* note\n{text}")), "comment"),
        (Edits::new().write("new/main.crn", &text.replace(' ', "\u{a0}")), "new/main.crn:1"),
        (Edits::new().symlink("new/main.crn", "nowhere.txt"), "cannot read this file"),
    ] {
        let pull = world.open(&edits);
        assert_eq!(pull.conclusion(), "failure", "{cause}");
        assert_says(&pull.plan(), &["**Could not plan** `new`", cause]);
    }
    world.merge(&world.open(&Edits::new().write("new/main.crn", &wide)));
    let other = world.open(&set_a("2"));
    assert_eq!(other.conclusion(), "success");
    world.merge(&other);
    world.merge(&world.open(&Edits::new().write("new/main.crn", &text)));
    assert_eq!(world.writes(), ["update a", "create n"]);
}

#[test]
fn a_module_that_cannot_be_read_fails_in_its_user_and_is_no_stack() {
    let user = "let m = use { source = '../m' }\nlet it = m { v = '1' }\n";
    let module = format!("arguments {{ v: String }}\n{}", computed("p", "v"));
    let world = World::applied(&stack("app", user).write("m/main.crn", &module));
    let plan = world.open(&Edits::new().write("m/main.crn", "a\0b\0c\0")).plan();
    assert_says(&plan, &["**Could not plan** `app`", "UTF-16", "m/main.crn"]);
    assert_omits(&plan, &["**Could not plan** `m`"]);
}

#[test]
fn moving_a_submodule_fails_the_stacks_that_need_it_and_no_others() {
    let at = |digit: &str| Edits::new().submodule("vendor", &digit.repeat(40));
    let files = at("1")
        .stack("app", &parameter("a", "1"))
        .stack("calls", "let logs = use { source = '../vendor/logs' }\nlet audit = logs {}\n")
        .stack("reads", "let net = upstream_state { source = '../vendor/net' }\n")
        .stack("links", "")
        .symlink("links/more.crn", "../vendor/more.crn");
    let world = World::unapplied(&files);
    let pull = world.open(&at("2"));
    assert_eq!(pull.conclusion(), "failure");
    assert_says(&pull.plan(), &["3 stacks failed", "in the git submodule `vendor`, at commit 2222222"]);
    assert_eq!(world.open(&set_a("2")).conclusion(), "success");
}

fn git(git_dir: &Path, args: &[&str]) -> String {
    let output = Command::new("git").arg("--git-dir").arg(git_dir).args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

fn overwrite(file: &Path, content: &[u8]) {
    std::fs::remove_file(file).unwrap();
    std::fs::write(file, content).unwrap();
}

#[test]
fn a_damaged_object_in_the_cache_fails_the_job_and_is_fetched_afresh_for_the_next() {
    fn loose(cache: &Path, id: &str) -> std::path::PathBuf {
        cache.join("objects").join(&id[..2]).join(&id[2..])
    }
    fn garble_packed(cache: &Path, id: &str) {
        git(cache, &["repack", "-adq"]);
        let files = std::fs::read_dir(cache.join("objects/pack")).unwrap().map(|entry| entry.unwrap().path());
        let pack = files.into_iter().find(|file| file.extension().unwrap() == "pack").unwrap();
        let listing = git(cache, &["verify-pack", "-v", pack.to_str().unwrap()]);
        let entry = listing.lines().find(|line| line.starts_with(id)).unwrap();
        let offset: usize = entry.split_whitespace().nth(4).unwrap().parse().unwrap();
        let mut bytes = std::fs::read(&pack).unwrap();
        bytes[offset + 6..offset + 12].fill(0xff);
        overwrite(&pack, &bytes);
    }
    type Damage = fn(&Path, &str);
    let damages: [(&str, Damage); 4] = [
        ("app/main.crn", |cache, id| overwrite(&loose(cache, id), b"")),
        ("app/main.crn", |cache, id| std::fs::remove_file(loose(cache, id)).unwrap()),
        ("app/main.crn", garble_packed),
        ("carina-bot.toml", |cache, id| overwrite(&loose(cache, id), b"no object")),
    ];
    for (case, (file, damage)) in damages.into_iter().enumerate() {
        let world = World::applied(&set_a("1").write("carina-bot.toml", "check_format = false\n"));
        let pull = world.open(&added("app", "b"));
        // A node that has the objects and has read none, as after a restart.
        let node = world.second_node();
        let cache = node.cache.path();
        git(cache, &["fetch", "-q", world.bot.cache.path().to_str().unwrap(), "refs/fetched/*:refs/fetched/*"]);
        let id = git(cache, &["rev-parse", &format!("{}:{file}", world.repo.tip("main"))]);
        damage(cache, &id);

        pull.merge("maintainer", MergeStyle::Squash);
        let events = world.events();
        let error = format!("{:#}", node.handle(&events[0]).unwrap_err());
        assert_says(&error, &[&format!("the git object {id} is damaged or missing")]);
        node.work_off(events);
        assert_eq!(world.writes(), ["create b"], "case {case}");
    }
}
