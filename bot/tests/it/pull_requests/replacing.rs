//! Replacements that change a name, or that stop half way.

use carina_sandbox::{Action, Effect, Fault};

use super::world::*;

fn function(code: &str, more: &str) -> String {
    format!(
        "let hook = awscc.lambda.Function {{
           function_name = 'hook'  role = 'arn:aws:iam::123456789012:role/run'  {code}  {more}
         }}
         let invoke = awscc.lambda.Permission {{
           function_name = hook.function_name  action = 'lambda:InvokeFunction'  principal = 'sns.amazonaws.com'
         }}\n"
    )
}

fn identifiers(world: &World, type_name: &str) -> Vec<String> {
    let all = world.sandbox().resources().unwrap().into_iter();
    all.filter(|resource| resource.type_name == type_name).map(|resource| resource.identifier).collect()
}

#[test]
fn a_name_that_would_change_for_good_is_a_caution_and_the_directive_that_it_names_keeps_it() {
    let zip = "package_type = 'Zip'  runtime = 'python3.12'  handler = 'a.b'  code = { zip_file = 'pass' }";
    let image = "package_type = 'Image'  code = { image_uri = '123456789012.dkr.ecr.eu-west-1.amazonaws.com/hook:1' }";
    let directive = "directives { delete_before_create = true }";
    let world = World::with(&[("app", &function(zip, ""))]);
    let pull = world.open(&stack("app", &function(image, "")));
    let plan = pull.plan();
    assert_says(plan.split("[!CAUTION]").nth(1).unwrap(), &["**Renames for good**", "`function_name`", directive]);
    assert_omits(&plan, &["temporary"]);

    pull.push(&stack("app", &function(image, directive)));
    world.deliver();
    assert_says(&pull.plan(), &["2 to replace", "deleted, then created"]);
    assert_omits(&pull.plan(), &["Renames for good"]);
    world.merge(&pull);
    assert_says(&pull.last_said(), &[" applied"]);
    assert_eq!(identifiers(&world, "AWS::Lambda::Function"), ["hook"]);
    assert_eq!(identifiers(&world, "AWS::Lambda::Permission").len(), 1);
}

#[test]
fn reverting_a_replacement_that_stopped_half_way_takes_the_old_object_back() {
    let network = |range: &str| {
        let vpc = format!("let vpc = awscc.ec2.Vpc {{ cidr_block = '{range}' }}\n");
        stack("app", &(vpc + &computed("id", "vpc.vpc_id")))
    };
    let world = World::applied(&network("10.0.0.0/16"));
    let vpcs = || identifiers(&world, "AWS::EC2::VPC");
    let old = vpcs().remove(0);
    world.sandbox().set_faults([Fault::on(Action::Delete, Effect::Fail("InvalidRequest".into()))]).unwrap();
    let failed = world.open(&network("10.1.0.0/16"));
    world.merge(&failed);
    assert_says(&failed.last_said(), &["**Could not delete**", &format!("(`{old}`):")]);
    world.sandbox().set_faults([]).unwrap();
    let new = vpcs().into_iter().find(|vpc| *vpc != old).unwrap();

    let listed = world.run(world.checkout().path(), "state list app").stdout;
    assert_says(&String::from_utf8(listed).unwrap(), &[&format!("awscc.ec2.Vpc vpc (deposed {old})\n")]);
    assert_says(&world.open(&added("app", "other")).plan(), &[&format!("# deposed: {old}")]);

    world.writes();
    let revert = world.open(&network("10.0.0.0/16"));
    assert_says(&revert.plan(), &[&format!("# takes back {old}"), &format!("**Destroys** `{new}`, a deposed object")]);
    world.merge(&revert);
    assert_eq!(world.writes(), ["update id".to_owned(), format!("delete {new}")]);
    assert_eq!((vpcs(), world.value("id")), (vec![old.clone()], Some(old)));
}

#[test]
fn a_retained_object_needs_no_permission_to_destroy_and_the_comment_gives_its_id() {
    let logs = |name: &str| {
        format!("let logs = awscc.logs.LogGroup {{ log_group_name = '{name}'  directives {{ on_delete = retain }} }}\n")
    };
    let world = World::with(&[("app", &logs("first"))]);
    let renaming = world.open(&stack("app", &logs("second")));
    assert_says(&renaming.plan(), &["**Replaces**", "The old one, `first`, stays in AWS", "first is retained in AWS"]);
    assert_omits(&renaming.plan(), &["--allow-destroy"]);
    world.merge(&renaming);
    let removal = world.open(&stack("app", ""));
    assert_says(&removal.plan(), &["second is retained in AWS"]);
    assert_omits(&removal.plan(), &["Destroys", "--allow-destroy"]);
    world.merge(&removal);
    assert_eq!(identifiers(&world, "AWS::Logs::LogGroup"), ["first", "second"]);
    assert!(world.state("app").rows.is_empty());
}
