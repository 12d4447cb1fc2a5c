//! `import`, `moved` and `removed` in loops and modules.

use std::path::Path;

use carina_lang::Config;

use crate::harness::*;

const UPSTREAM: &str = "
let up = upstream_state { source = '../up' }
--- ../up/main.crn
provider awscc {}  let zone = awscc.route53.HostedZone { name = 'a.example' }  exports { names = zone.name_servers }";

fn imports(config: &Config) -> Vec<String> {
    let id = |import: &carina_lang::Import| shown(&import.identifier.resolve(&World::default().facts(config)).unwrap());
    config.imports.iter().map(|import| format!("{} {}", import.to.name, id(import))).collect()
}

fn moves(input: &str) -> Vec<String> {
    load(input).moves.iter().map(|moved| format!("{} {}", moved.from, moved.to)).collect()
}

#[test]
fn an_import_in_a_loop_renames_nothing_beside_it() {
    let input = r#"
        let ids = { a = 'one', 'b-c' = 'two', new = '' }
        let s = for k, id in ids {
          awscc.sqs.Queue {}
          let dead = awscc.sqs.Queue {}
          if id != '' { import { to = awscc.sqs.Queue "s['${k}']"  id = id } }
        }
        for k, id in ids { if id != '' { import { to = awscc.sqs.Queue "s['${k}'].dead"  id = upper(id) } } }
        for _ in [1] { awscc.sns.Topic {} }"#;
    reports(input, &[]);
    assert_eq!(imports(&load(input)), ["s.a 'one'", "s['b-c'] 'two'", "s.a.dead 'ONE'", "s['b-c'].dead 'TWO'"]);
    assert_eq!(names(input), ["s.a.dead", "s.a", "s['b-c'].dead", "s['b-c']", "s.new.dead", "s.new", "_for0[0]"]);
}

#[test]
fn an_import_waits_for_another_stacks_list() {
    let config = load(&format!(
        r#"let s = for n in up.names {{ awscc.sqs.Queue {{}}  import {{ to = awscc.sqs.Queue "s.${{n}}"  id = n }} }}{UPSTREAM}"#
    ));
    assert!(config.imports.is_empty() && config.may_import);
    let world = World::default().with_exports("up", json(r#"{"names": ["x", "y"]}"#));
    assert_eq!(imports(&world.expanded(config).unwrap()), ["s[0] 'x'", "s[1] 'y'"]);
}

#[test]
fn a_modules_moves_are_about_each_of_its_calls() {
    let input = "let m = use { source = './m' }  let a = m {}  let s = for _ in [1] { m {} }
        moved { from = 'old'  to = 'a' }
        --- m/main.crn
        arguments { zones: list(String) = ['x'] }
        moved { from = awscc.sqs.Queue 'p'  to = awscc.sqs.Queue 'q' }
        for (i, zone) in zones { moved { from = \"z[${i}]\"  to = \"z.${zone}\" } }";
    assert_eq!(moves(input), ["old a", "a.p a.q", "s[0].p s[0].q", "a.z[0] a.z.x", "s[0].z[0] s[0].z.x"]);
    assert!(carina_lang::validate(&loader(input), Path::new("stack/m")).is_ok());
}

#[test]
fn a_module_may_still_be_called_import() {
    let input = "let import = use { source = './m' }  let s = for n in ['a'] { import { name = n } }
        --- m/main.crn
        arguments { name: String }  let q = awscc.sqs.Queue { queue_name = name }";
    assert_eq!(names(input), ["s[0].q"]);
}

#[test]
fn mistakes() {
    each_reports(
        &format!("let zone = awscc.route53.HostedZone {{ name = 'b.example' }}{UPSTREAM}"),
        &[
            ("moved { from = 'a'  to = awscc.sqs.Queue 'b' }", "only one end"),
            ("moved { from = 'a'  to = 'b' }  moved { from = 'a'  to = 'c' }", "a is moved or removed twice"),
            ("moved { from = a  to = 'b' }", "write the name in quotes"),
            ("import { to = 'a'  id = 'b' }", "needs the resource's type"),
            ("removed { from = 'a' }", "needs the resource's type"),
            (r#"moved { from = "${zone.id}"  to = 'b' }"#, "must be known while loading"),
            (r#"moved { from = "${secret('a')}"  to = 'b' }"#, "cannot be a secret"),
            ("for n in ['a', 'b'] { import { to = awscc.sqs.Queue 'q'  id = n } }", "use the loop's variable"),
            (
                r#"for n in zone.name_servers { import { to = awscc.sqs.Queue "s.${n}"  id = n } }"#,
                "a loop around `import` cannot depend on a resource",
            ),
            (r#"for n in up.names { moved { from = "a.${n}"  to = "b.${n}" } }"#, "around `moved` must be known"),
            ("exports { a = if true { moved { from = 'a'  to = 'b' } } }", "cannot stand in a value"),
            (
                r#"for a in range(0, 400) { for b in range(0, 400) { moved { from = "${a}"  to = "${b}" } } }"#,
                "error[limit]",
            ),
        ],
    );
    reports(
        "let m = use { source = './m' }  m {}
         --- m/main.crn
         attributes { a = 1 }  if true { import { to = awscc.sqs.Queue 'q'  id = 'a' } }",
        &["a module cannot hold `import`"],
    );
}
