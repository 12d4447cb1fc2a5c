//! `fmt` on files.

use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::stack::Project;

fn read(project: &Project, path: &str) -> String {
    std::fs::read_to_string(project.path(path)).unwrap()
}

#[test]
fn check_and_diff_change_nothing_and_only_r_goes_deeper() {
    let project = Project::new();
    project.write_file("app/a.crn", "let a=1").write_file("app/b.crn", "let b = 1\n");
    project.write_file("app/deep/c.crn", "let c=1").write_file("app/.hidden/d.crn", "let d=1");
    assert_eq!(project.run("fmt --check").fails(&[]).stdout, "a.crn\n");
    let diff = "--- a.crn\n+++ a.crn\n@@ -1 +1 @@\n-let a=1\n\\ No newline at end of file\n+let a = 1\n";
    assert_eq!(project.run("fmt --diff").succeeds(), diff);
    assert_eq!(read(&project, "app/a.crn"), "let a=1");

    assert_eq!(project.run("fmt").succeeds(), "a.crn\n");
    assert_eq!(project.run("fmt -r").succeeds(), "deep/c.crn\n");
    assert_eq!(project.run("fmt -r -c").succeeds(), "");
    assert_eq!([read(&project, "app/a.crn"), read(&project, "app/.hidden/d.crn")], ["let a = 1\n", "let d=1"]);
    project.run("fmt ..").fails(&["has no .crn file", "-r"]);
}

#[test]
fn a_file_with_a_mistake_is_left_and_the_others_are_formatted() {
    let project = Project::new();
    project.write_file("app/a.crn", "let a=[").write_file("app/c.crn", "let c=1");
    std::fs::write(project.path("app/b.crn"), b"\xff\xfel\0e\0t\0").unwrap();
    project.run("fmt").fails(&["a.crn:1:8", "b.crn", "UTF-16"]);
    assert_eq!([read(&project, "app/a.crn"), read(&project, "app/c.crn")], ["let a=[", "let c = 1\n"]);
}

#[test]
fn a_link_stays_a_link_and_permissions_are_kept() {
    let project = Project::new();
    project.write_file("shared.crn", "let a=1").write_file("app/main.crn", "");
    std::fs::set_permissions(project.path("shared.crn"), PermissionsExt::from_mode(0o664)).unwrap();
    symlink("../shared.crn", project.path("app/shared.crn")).unwrap();
    symlink(".", project.path("app/again")).unwrap();
    project.run("fmt -r").succeeds();
    assert_eq!(read(&project, "shared.crn"), "let a = 1\n");
    assert_eq!(project.path("shared.crn").metadata().unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn lists_of_maps_become_blocks_where_the_schema_allows_and_the_plan_stays() {
    let project = Project::with(
        "awscc.s3.Bucket {
          lifecycle_configuration = { rules = [
            # cold
            { status = enabled, transitions = [{ storage_class = glacier, transition_in_days = 30 }] }, // first
            { status = disabled, transitions = [] },
          ], }
        }
        let rules = [{ a = 1 }]",
    );
    project.run("fmt main.crn").succeeds();
    insta::assert_snapshot!(read(&project, "app/main.crn"));
    assert_eq!(project.changes(), [] as [&str; 0]);
}

#[test]
fn upgrade_leaves_no_older_spelling_and_the_plan_stays() {
    let project = Project::with(
        "let vpc = awscc.ec2_vpc {
          cidr_block = '10.0.0.0/16'
          instance_tenancy = 'Default' # shared
          lifecycle { create_before_destroy = true }
        }
        awscc.ec2.subnet { vpc_id = vpc.vpc_id  cidr_block = '10.0.1.0/24' }",
    );
    project.write_file("app/provider.crn", "provider awscc { region = awscc.Region.us_east_1 }");
    project.run("fmt --upgrade --check").fails(&[]);
    project.run("fmt --upgrade").succeeds();
    insta::assert_snapshot!(read(&project, "app/provider.crn") + &read(&project, "app/main.crn"));
    assert_eq!(project.run("validate").ends(0, &[]).stderr, "");
    assert_eq!(project.changes(), [] as [&str; 0]);
}

/// A list of rules in any of its spellings, with `~` wherever a gap may be.
fn rules() -> impl Strategy<Value = String> {
    let transitions = ["", "transitions~=~[~{~storage_class~=~glacier~,~}~]", "transition~{~storage_class~=~glacier~}"];
    let rule = |id| {
        let with = move |transitions| format!("{{~id~=~'{id}'~,~status~=~enabled~{transitions}~}}");
        proptest::sample::select(transitions.to_vec()).prop_map(with)
    };
    let forms = [
        "rules~=~[~A~]",
        "rules~=~[~A~,~B~,~]~,",
        "rules~=~[~A~]~rules~=~[~B~]",
        "rules~=~[~A~,~(~B~)~]",
        "rules~=~[~]",
    ];
    (proptest::sample::select(forms.to_vec()), rule(1), rule(2))
        .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn formatting_never_changes_a_plan_or_loses_a_comment_and_is_done_in_one_run(
        rules in rules(),
        gaps in proptest::collection::vec(proptest::sample::select(vec![" ", " ", "\n", "\n\n", " # c\n", " /* c */ "]), 1..20),
    ) {
        let text = format!("awscc.s3.Bucket {{~lifecycle_configuration~=~{{~{rules}~}}~}}");
        let text: String = text.split('~').zip(gaps.iter().cycle()).flat_map(|(piece, gap)| [piece, gap]).collect();
        let project = Project::new();
        let before = project.write(&text).plan();
        project.run("fmt").succeeds();
        prop_assert_eq!(&project.plan()["changes"], &before["changes"]);
        prop_assert_eq!(read(&project, "app/main.crn").matches(" c").count(), text.matches(" c").count());
        project.run("fmt --check").succeeds();
    }
}
