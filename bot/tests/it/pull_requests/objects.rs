//! A function's source, from a pull request to the function.

use carina_testkit::github::Edits;

use super::remote_modules::{release, world_and_modules};
use super::world::*;
use crate::stack::running;

const PROVIDER: &str = "provider aws { region = 'eu-west-1' }\n";

fn function(archive: &str) -> String {
    format!(
        "let code = aws.s3.Object {{ bucket = 'artifacts'  key = 'api.zip'  archive = '{archive}' }}
let api = awscc.lambda.Function {{
  function_name = 'api'
  role = 'arn:aws:iam::123456789012:role/api'
  code = {{ s3_bucket = code.bucket  s3_key = code.key }}
}}\n"
    )
}

fn module() -> String {
    function("src") + "attributes { arn = api.arn }\n"
}

fn app() -> Edits {
    let files = stack("app", &format!("{PROVIDER}{}", function("../src"))).stack("other", &parameter("a", "1"));
    let files = files.write("src/index.js", "first text").write("src/old.js", "").write("src/bootstrap", "#!");
    files.symlink("src/lib", "../shared").write("shared/util.js", "1")
}

#[test]
fn editing_the_source_plans_the_upload_and_the_update_and_names_the_files() {
    let world = World::applied(&app());
    let edits =
        Edits::new().write("src/index.js", "second text").remove("src/old.js").write("src/``` @team <b>.js", "");
    let pull = world.open(&edits.write("shared/util.js", "2"));
    assert_eq!(pull.planned(), ["app"]);
    let named = ["\"index.js\" (changed)", "\"lib/util.js\" (changed)", "\"old.js\" (removed)"];
    assert_says(&pull.plan(), &named);
    assert_says(
        &pull.plan(),
        &["`src` changed", "\n+     file", "\"``` @team <b>.js\" (added)", "awscc.lambda.Function"],
    );
    assert_omits(&pull.plan(), &["second text"]);
    world.merge(&pull);
    assert_eq!(world.writes(), ["update artifacts|api.zip", "update api"]);
    assert_eq!(running(world.sandbox(), "api", "index.js"), "second text");

    let pull = world.open(&Edits::new().executable("src/bootstrap", "#!"));
    assert_says(&pull.plan(), &["\"bootstrap\" (now executable)"]);
    world.merge(&pull);
    assert_eq!(world.open(&Edits::new().write("app/README.md", "notes")).planned(), NOTHING);

    // A working folder gives the very same zip.
    let from_git = world.sandbox().objects().get("artifacts", "api.zip").unwrap().unwrap().body;
    let checkout = world.checkout();
    assert_says(&String::from_utf8_lossy(&world.run(checkout.path(), "plan app").stdout), &["No changes"]);
    world.sandbox().objects().delete("artifacts", "api.zip").unwrap();
    assert!(world.run(checkout.path(), "apply app --auto-approve").status.success());
    assert_eq!(world.sandbox().objects().get("artifacts", "api.zip").unwrap().unwrap().body, from_git);
}

#[test]
fn a_thousand_new_files_do_not_hide_an_edit_even_in_a_forks_preview() {
    let world = World::applied(&app());
    let edits = (0..1000).fold(Edits::new(), |edits, n| edits.write(&format!("src/dependencies/{n}.js"), ""));
    let pull = world.repo.open_from_fork("stranger", &edits.write("src/index.js", "2"));
    world.deliver();
    assert_says(&pull.plan(), &["\"index.js\" (changed)", "(and 951 more)", "object_digest"]);
}

#[test]
fn code_that_nobody_reviewed_is_not_uploaded() {
    let world = World::applied(&app());
    let pull = world.open(&Edits::new().write("src/index.js", "reviewed"));
    pull.push(&Edits::new().write("src/index.js", "slipped in"));
    world.github.take_events();
    world.merge(&pull);
    assert_eq!(world.writes(), NOTHING);
    assert_says(&pull.last_said(), &["digest"]);
}

#[test]
fn two_stacks_cannot_claim_one_key() {
    let world = World::applied(&app());
    let twin = "aws.s3.Object { bucket = 'artifacts'  key = 'api.zip'  content = '' }";
    let pull = world.open(&stack("twin", &format!("{PROVIDER}{twin}")));
    assert_eq!(pull.conclusion(), "failure");
    assert_says(&pull.plan(), &["api.zip", "`app`"]);
}

#[test]
fn a_module_in_a_submodule_ships_its_own_code_and_a_folder_may_hold_one() {
    let (world, modules, _) = world_and_modules();
    let files = Edits::new().write("f/main.crn", &module());
    let vendor = |text: &str| {
        let commit = release(&world, &modules, &files.clone().write("f/src/index.js", text));
        let settings = "[submodule \"shared\"]\n\tpath = libs/vendor\n\turl = ../modules\n";
        Edits::new().write(".gitmodules", settings).submodule("libs/vendor", &commit)
    };
    let calls = "let f = use { source = '../libs/vendor/f' }\nlet it = f {}\n";
    let holds = "aws.s3.Object { bucket = 'artifacts'  key = 'libs.zip'  archive = '../libs' }\n";
    let stacks =
        vendor("1").stack("calls", &format!("{PROVIDER}{calls}")).stack("holds", &format!("{PROVIDER}{holds}"));
    world.merge(&world.open(&stacks));
    let pull = world.open(&vendor("2"));
    assert_says(&pull.plan(), &["\"index.js\" (changed)", "\"vendor/f/src/index.js\" (changed)"]);
    world.merge(&pull);
    assert_eq!(running(world.sandbox(), "api", "index.js"), "2");
}

#[test]
fn a_remote_module_ships_its_own_code() {
    let (world, modules, _) = world_and_modules();
    let commit = release(&world, &modules, &Edits::new().write("f/main.crn", &module()).write("f/src/index.js", "1"));
    modules.tag("v2", &commit);
    let lock = format!("version = 1\n[[module]]\nrepository = 'acme/modules'\nref = 'v2'\ncommit = '{commit}'\n");
    let calls = "let f = use { source = 'github.com/acme/modules//f?ref=v2' }\nlet it = f {}\n";
    world.merge(&world.open(&stack("app", &format!("{PROVIDER}{calls}")).write("carina-modules.lock", &lock)));
    assert_eq!(running(world.sandbox(), "api", "index.js"), "1");
}

#[test]
fn a_loop_that_comes_later_uploads_from_its_folder() {
    let each = "let names = upstream_state { source = '../names' }\nlet o = for name in names.all {
        aws.s3.Object { bucket = 'site'  key = name  source = \"../pages/${name}\" }\n}\n";
    let files = stack("names", "exports { all = ['a.html'] }\n").stack("app", &format!("{PROVIDER}{each}"));
    let world = World::applied(&files.write("pages/a.html", "1"));
    let page = || world.sandbox().objects().get("site", "a.html").unwrap().unwrap();
    assert_eq!(page().headers["content-type"], "text/html");
    world.merge(&world.open(&Edits::new().write("pages/a.html", "2")));
    assert_eq!(page().body, b"2");
}
