//! A stack is affected by every file that it reads, and reads nothing outside its repository.

use carina_testkit::github::Edits;

use super::world::*;

fn write(path: &str, text: &str) -> Edits {
    Edits::new().write(path, text)
}

#[test]
fn editing_only_a_template_plans_exactly_the_stacks_that_use_it() {
    let module = format!(
        "arguments {{ stage: String }}\n{}",
        computed("p", "template_file(\"../texts/${stage}.tpl\", { stage = stage })").replace("'p'", "stage")
    );
    let user = |stage: &str| format!("let m = use {{ source = '../m' }}\nlet it = m {{ stage = '{stage}' }}\n");
    let files = write("m/main.crn", &module)
        .stack("dev", &user("dev"))
        .stack("prod", &user("prod"))
        .stack("linked", &computed("linked", "file('link')"))
        .symlink("linked/link", "../texts/dev.tpl")
        .write("texts/dev.tpl", "one ${stage}")
        .write("texts/prod.tpl", "one ${stage}");
    let world = World::applied(&files);

    let pull = world.open(&write("texts/dev.tpl", "two ${stage}"));
    assert_eq!(pull.planned(), ["dev", "linked"]);
    assert_says(&pull.plan(), &["`texts/dev.tpl` changed", "two dev"]);
    world.merge(&pull);
    assert_eq!(world.sorted_writes(), ["update dev", "update linked"]);
    assert_eq!([world.value("dev").unwrap(), world.value("prod").unwrap()], ["two dev", "one prod"]);

    assert_eq!(world.open(&Edits::new().symlink("linked/link", "../texts/prod.tpl")).planned(), ["linked"]);
    assert_eq!(world.open(&write("dev/README.md", "notes").write("texts/unused.tpl", "x")).planned(), NOTHING);
}

#[test]
fn a_file_that_names_another_is_followed_through_the_cache() {
    let files = stack("app", &computed("a", "file(file('choice'))")).write("app/choice", "x");
    let world = World::applied(&files.write("app/x", "1").write("app/y", "2"));
    assert_eq!(world.open(&write("app/y", "3")).planned(), NOTHING);
    world.merge(&world.open(&write("app/choice", "y")));
    assert_eq!(world.open(&write("app/x", "3")).planned(), NOTHING);
    world.merge(&world.open(&write("app/y", "4")));
    assert_eq!(world.value("a").unwrap(), "4");
}

#[test]
fn removing_a_file_fails_its_stack_and_bringing_it_back_plans_it() {
    let world = World::applied(&stack("app", &computed("a", "file('../a.txt')")).write("a.txt", "1"));
    let removal = world.open(&Edits::new().remove("a.txt"));
    assert_eq!(removal.conclusion(), "failure");
    assert_says(&removal.plan(), &["cannot read `../a.txt`: there is no such file", "app/main.crn:6"]);
    world.merge(&removal);
    assert_eq!(world.open(&write("b.txt", "1")).conclusion(), "success");
    let mended = world.open(&write("a.txt", "2"));
    assert_says(&mended.plan(), &["`a.txt` changed"]);
    assert_eq!(mended.conclusion(), "success");
}

#[test]
fn a_path_from_another_stacks_export_makes_its_whole_folder_count() {
    let each = "let names = upstream_state { source = '../names' }\nlet p = for name in names.all {
        awscc.ssm.Parameter { name = name  type = 'String'  value = file(\"../texts/${name}\") }\n}\n";
    let files = stack("names", "exports { all = ['a'] }\n").stack("app", each).write("elsewhere", "1");
    let world = World::applied(&files.symlink("texts/a", "../elsewhere"));
    let pull = world.open(&write("elsewhere", "2"));
    assert_eq!(pull.planned(), ["app"]);
    world.merge(&pull);
    assert_eq!(world.value("a").unwrap(), "2");
}

#[test]
fn no_path_or_link_leaves_the_repository() {
    let (world, outside) = (one_stack(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&outside, "not for pull requests").unwrap();
    let absolute = outside.path().to_str().unwrap();
    let climbing = format!("{}{absolute}", "../".repeat(12));
    for (path, cause) in [
        (absolute, "not a relative path"),
        (&climbing, "outside the repository"),
        ("absolute", "outside the repository"),
        ("climbing", "outside the repository"),
        ("../.git/config", "no such file"),
        ("loop", "form a loop"),
    ] {
        let edits = stack("app", &computed("a", &format!("file('{path}')"))).symlink("app/loop", "loop");
        let plan = world.open(&edits.symlink("app/absolute", absolute).symlink("app/climbing", &climbing)).plan();
        assert_says(&plan, &["**Could not plan** `app`", cause]);
        assert_omits(&plan, &["not for pull requests"]);
    }
}
