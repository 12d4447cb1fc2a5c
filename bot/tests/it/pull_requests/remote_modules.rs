//! Modules from other repositories: what the lock file pins, and what may be fetched.

use carina_testkit::github::{Edits, Effect, Repo, Visibility};
use carina_testkit::process::Ran;

use super::world::*;

const LOCK: &str = "carina-modules.lock";

/// The module `p`, which makes one parameter of its argument and a text.
pub fn module(text: &str) -> Edits {
    let parameter = computed("p", "template_file('../text.tpl', { name = name })").replace("'p'", "name");
    let main = format!("arguments {{ name: String }}\n{parameter}");
    Edits::new().write("p/main.crn", &main).write("text.tpl", &format!("{text} ${{name}}"))
}

pub fn calling(source: &str, name: &str) -> String {
    format!("let m = use {{ source = '{source}' }}\nlet it = m {{ name = '{name}' }}\n")
}

fn using(name: &str, repository: &str, tag: &str) -> Edits {
    stack(name, &calling(&format!("github.com/{repository}//p?ref={tag}"), name))
}

fn lock(pins: &[(&str, &str, &str)]) -> String {
    let entry = |(repository, tag, commit): &(_, _, _)| {
        format!("[[module]]\nrepository = '{repository}'\nref = '{tag}'\ncommit = '{commit}'\n")
    };
    format!("version = 1\n{}", pins.iter().map(entry).collect::<String>())
}

/// `acme/modules`, with its one commit tagged `v1`, and a bot that may read all of `acme`.
pub fn world_and_modules() -> (World, Repo, String) {
    let mut world = World::unapplied(&Edits::new().write("README.md", "Infrastructure\n"));
    world.bot = world.taking_modules_from(&["acme/*"]);
    let modules = world.github.create_repo("acme/modules", &module("one"));
    let first = modules.tip("main");
    modules.tag("v1", &first);
    (world, modules, first)
}

/// Pushes to a repository that the bot does not serve.
pub fn release(world: &World, modules: &Repo, edits: &Edits) -> String {
    let commit = modules.push("main", "writer", edits);
    world.github.take_events();
    commit
}

#[test]
fn one_environment_at_a_time_moves_to_a_new_version() {
    let (world, modules, one) = world_and_modules();
    let prod = calling("github.com/acme/modules//p?ref=v1", "prod");
    let files = using("dev", "acme/modules", "v1").stack("prod", &prod).stack("plain", &parameter("a", "1"));
    world.merge(&world.open(&files.write(LOCK, &lock(&[("acme/modules", "v1", &one)]))));
    assert_eq!(world.sorted_writes(), ["create a", "create dev", "create prod"]);

    let two = release(&world, &modules, &module("two"));
    let stale = world.open(&using("dev", "acme/modules", "v2"));
    assert_eq!(stale.conclusion(), "failure");
    assert_says(&stale.plan(), &["is stale: it does not pin acme/modules v2", "carina-bot modules update"]);
    stale.push(&Edits::new().write(LOCK, &lock(&[("acme/modules", "v1", &one), ("acme/modules", "v2", &two)])));
    world.deliver();
    world.merge(&stale);
    assert_eq!(world.writes(), ["update dev"]);
    assert_eq!([world.value("dev").unwrap(), world.value("prod").unwrap()], ["two dev", "one prod"]);

    let renamed = world.open(&stack("dev", &calling("github.com/acme/modules//p?ref=v2", "renamed")));
    assert_says(&renamed.plan(), &[&format!("{}/acme/modules/blob/{two}/p/main.crn#L", world.github.url())]);
}

#[test]
fn editing_only_the_lock_file_plans_exactly_the_stacks_that_use_what_changed() {
    let (world, modules, one) = world_and_modules();
    let wrapper = "arguments { name: String }\nlet m = use { source = 'github.com/acme/modules//p?ref=v1' }\n\
                   let it = m { name = name }\n";
    let wrappers = world.github.create_repo("acme/wrappers", &Edits::new().write("p/main.crn", wrapper)).tip("main");
    let pins = |v1: &str| {
        let pins = [("acme/modules", "v1", v1), ("acme/modules", "main", &one), ("acme/wrappers", "main", &wrappers)];
        lock(&pins)
    };
    let files = using("direct", "acme/modules", "v1")
        .stack("nested", &calling("github.com/acme/wrappers//p?ref=main", "nested"))
        .stack("other", &calling("github.com/acme/modules//p?ref=main", "other"))
        .stack("plain", &parameter("a", "1"));
    world.merge(&world.open(&files.write(LOCK, &pins(&one))));
    assert_eq!(world.writes().len(), 4);

    let two = release(&world, &modules, &module("two"));
    modules.tag("v1", &two);
    assert_eq!(world.open(&Edits::new().write(LOCK, &format!("# A note.\n{}", pins(&one)))).planned(), NOTHING);
    for broken in [Edits::new().remove(LOCK), Edits::new().write(LOCK, "<<<<<<< ours\n")] {
        let pull = world.open(&broken);
        assert_eq!(pull.planned(), ["direct", "nested", "other"]);
        assert_says(&pull.plan(), &["3 stacks failed", "carina-bot modules update"]);
    }
    let pull = world.open(&Edits::new().write(LOCK, &pins(&two)));
    assert_eq!(pull.planned(), ["direct", "nested"]);
    assert_says(&pull.plan(), &["uses `github.com/acme/modules//p?ref=v1`"]);
    world.merge(&pull);
    assert_eq!(world.sorted_writes(), ["update direct", "update nested"]);
}

#[test]
fn a_commit_must_be_on_one_of_the_repositorys_own_branches_or_tags() {
    let (world, modules, _) = world_and_modules();
    let forked = modules.open_from_fork("stranger", &module("planted")).head();
    modules.create_branch("trial");
    let abandoned = modules.push("trial", "writer", &module("tried"));
    world.github.take_events();
    let pinning =
        |commit: &str| using("app", "acme/modules", "v1").write(LOCK, &lock(&[("acme/modules", "v1", commit)]));
    assert_says(&world.open(&pinning(&abandoned)).plan(), &["tried app"]);
    modules.delete_ref("refs/heads/trial");
    for commit in [forked, abandoned, "0".repeat(40), "4b825dc642cb6eb9a060e54bf8d69288fbee4904".to_owned()] {
        let plan = world.open(&pinning(&commit)).plan();
        assert_says(&plan, &["**Could not plan** `app`", "is on no branch or tag of acme/modules"]);
        assert_omits(&plan, &["planted", "tried"]);
    }
}

#[test]
fn only_what_the_operator_allows_is_fetched() {
    let (mut world, modules, one) = world_and_modules();
    let pinning = |repository| using("app", repository, "v1").write(LOCK, &lock(&[(repository, "v1", &one)]));
    let moved = modules.rename("others/modules");
    let refusal = "acme/infra may not take modules from others/modules";
    assert_says(&world.open(&pinning("acme/modules")).plan(), &[refusal, "module_repositories"]);
    world.github.take_requests();
    assert_says(&world.open(&pinning("others/modules")).plan(), &[refusal]);
    assert!(world.github.take_requests().iter().all(|request| !request.path.contains("others")));
    assert!(!world.bot.cache.path().join("other-repositories").exists());

    world.bot = world.confined(
        "repositories = ['acme/infra']\nstate = 's3://state/*'\nplan_role = 'arn:aws:iam::123456789012:role/plan'\n\
         module_repositories = ['others/modules']",
    );
    assert_says(&world.open(&pinning("others/modules")).plan(), &["one app"]);
    moved.set_visibility(Visibility::Hidden);
    assert_says(&world.open(&pinning("others/modules")).plan(), &["install the App on others/modules"]);
}

#[test]
fn a_repository_may_pin_its_own_tags_unasked() {
    let world = World::unapplied(&module("old"));
    let old = world.repo.tip("main");
    let files = module("new").stack("app", &calling("github.com/acme/infra//p?ref=v1", "app"));
    assert_says(&world.open(&files.write(LOCK, &lock(&[(REPO, "v1", &old)]))).plan(), &["old app"]);
}

#[test]
fn a_forks_preview_reveals_nothing_of_a_private_repository() {
    let (world, modules, one) = world_and_modules();
    let pinning = |repository| using("app", repository, "v1").write(LOCK, &lock(&[(repository, "v1", &one)]));
    // A full plan has put the module into every cache.
    assert_says(&world.open(&pinning("acme/modules")).plan(), &["one app"]);
    let preview = |repository| {
        let pull = world.repo.open_from_fork("stranger", &pinning(repository));
        world.deliver();
        let check = pull.plan_check();
        let messages = Vec::from_iter(check.annotations.iter().map(|note| note["message"].to_string()));
        assert_omits(&format!("{}{check:?}", pull.plan()), &["one app", "ssm", "text.tpl"]);
        (messages.concat().replace(repository, "NAME"), pull)
    };
    let (said, pull) = preview("acme/modules");
    assert_says(&said, &["a preview reads only the public repositories"]);
    assert_eq!([preview("acme/missing").0, preview("others/modules").0], [said.clone(), said]);

    pull.comment("writer", "/carina plan");
    world.deliver();
    assert_says(&pull.plan(), &["one app"]);
    modules.set_visibility(Visibility::Public);
    let public = world.repo.open_from_fork("stranger", &pinning("acme/modules"));
    world.deliver();
    assert_says(&public.plan(), &["one app"]);
}

#[test]
fn a_forks_preview_names_a_stack_that_hands_the_edited_file_to_a_private_module() {
    let (world, _modules, one) = world_and_modules();
    let call = calling("github.com/acme/modules//p?ref=v1", "NAME").replace("'NAME'", "file('../name.txt')");
    let files = stack("app", &call).write("name.txt", "app").write(LOCK, &lock(&[("acme/modules", "v1", &one)]));
    world.merge(&world.open(&files));
    let pull = world.repo.open_from_fork("stranger", &Edits::new().write("name.txt", "other"));
    world.deliver();
    assert_says(&pull.plan(), &["`app`", "a preview reads only the public repositories"]);
}

#[test]
fn nothing_in_a_module_leads_out_of_its_repository() {
    let (world, modules, one) = world_and_modules();
    modules.set_visibility(Visibility::Public);
    for body in [
        computed("p", "file('../../README.md')"),
        computed("p", "file('../../../../README.md')"),
        computed("p", "file('link')"),
        "let m = use { source = '../../../../app' }\n".to_owned(),
        format!("let m = use {{ source = '/github.com/acme/modules@{one}/p' }}\n"),
    ] {
        let edits = Edits::new().write("p/main.crn", &format!("arguments {{ name: String }}\n{body}"));
        let commit = release(&world, &modules, &edits.symlink("p/link", "../../../../README.md"));
        let pull =
            world.open(&using("app", "acme/modules", "v1").write(LOCK, &lock(&[("acme/modules", "v1", &commit)])));
        assert_says(&pull.plan(), &["it is outside the repository", &format!("acme/modules@{commit}/p/main.crn")]);
        assert!(pull.plan_check().annotations.is_empty());
        let checkout = world.checkout();
        Ran::of(
            std::process::Command::new("git").args(["switch", &format!("pull/{}", pull.number)]).current_dir(&checkout),
        )
        .exits(0);
        Ran::from(world.run(checkout.path(), "validate app")).fails(&["it is outside the repository"]);
    }
    for source in [
        format!("/github.com/acme/modules@{one}/p"),
        "github.com/acme/modules//../../other/p?ref=v1".to_owned(),
        format!("{}/acme/modules.git//p?ref=v1", world.github.url()),
    ] {
        let pull =
            world.open(&stack("app", &calling(&source, "app")).write(LOCK, &lock(&[("acme/modules", "v1", &one)])));
        assert_says(&pull.plan(), &["**Could not plan** `app`"]);
        assert_omits(&pull.plan(), &["one app"]);
    }
}

#[test]
fn an_outage_fails_the_job_and_a_refusal_only_the_stacks_that_need_the_repository() {
    let (world, modules, one) = world_and_modules();
    let files = using("app", "acme/modules", "v1").write(LOCK, &lock(&[("acme/modules", "v1", &one)]));
    let pull = world.repo.open("writer", &files);
    world.github.inject("GET", "acme/modules.git", 1, Effect::Status(503));
    let events = world.events();
    assert_says(&format!("{:#}", world.bot.handle(&events[0]).unwrap_err()), &["cannot fetch acme/modules"]);
    world.bot.work_off(events);
    world.merge(&pull);
    assert_eq!(world.writes(), ["create app"]);

    world.github.inject("GET", "acme/modules.git", 1, Effect::Status(403));
    assert_eq!(world.open(&stack("other", &parameter("a", "1"))).conclusion(), "success");
    modules.delete_ref("refs/tags/v1");
    modules.delete_ref("refs/heads/main");
    assert_eq!(world.open(&stack("other", &parameter("a", "1"))).conclusion(), "success");
    modules.set_visibility(Visibility::Hidden);
    assert_eq!(world.open(&stack("other", &parameter("a", "1"))).conclusion(), "success");
    assert_eq!(world.open(&added("app", "b")).conclusion(), "failure");
}

#[test]
fn review_reads_the_modules_of_both_sides() {
    let (world, modules, one) = world_and_modules();
    modules.set_visibility(Visibility::Public);
    let pinned = |commit: &str| lock(&[("acme/modules", "v1", commit)]);
    world.merge(&world.open(&using("app", "acme/modules", "v1").write(LOCK, &pinned(&one))));
    let two = release(&world, &modules, &module("two"));
    world.open(&Edits::new().write(LOCK, &pinned(&two)));
    let printed = Ran::from(world.run(world.checkout().path(), "review --base main --head pull/2")).succeeds();
    assert_says(&printed, &["one app", "two app"]);
}
