//! `file` and `template_file`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use carina_lang::*;
use fastrand::Rng;

use crate::harness::{load, *};

const QUEUE: &str = "let q = awscc.sqs.Queue {}\n";

fn with_files(main: &str, files: &[(&str, &[u8])]) -> Result<Config, Diagnostics> {
    let main = format!("provider awscc {{ region = aws.Region.eu_west_1 }}\n{QUEUE}{main}");
    let files = files.iter().map(|(path, bytes)| (format!("{STACK}/{path}"), bytes.to_vec()));
    carina_lang::load(&loader_of(files.chain([(format!("{STACK}/main.crn"), main.into())])), Path::new(STACK))
}

fn result(expression: &str, content: &[u8]) -> String {
    match with_files(&format!("exports {{ it = {expression} }}"), &[("t", content)]) {
        Ok(config) => World::default().export(&config, "it"),
        Err(errors) => summary(&errors.0[0]),
    }
}

fn filled(template: &str, values: &str) -> String {
    result(&format!("template_file('t', {values})"), template.as_bytes())
}

#[test]
fn a_file_is_its_text_without_a_byte_order_mark() {
    assert_eq!(result("file('t')", "\u{feff}é ${a} $${b} \\n\r\n".as_bytes()), "'é ${a} $${b} \\n\r\n'");
    assert_eq!(result("file('./t')", b""), "''");
    assert_eq!(result("'t' |> file() |> json_decode()", br#"{"a": [1]}"#), "{a = [1]}");
    assert_eq!(result("secret(file('t'))", b"key"), "secret('key')");
}

#[test]
fn a_path_is_relative_to_the_file_that_calls() {
    let module = "arguments { name: String }\nattributes { text = file(name) }\n--- m/a\nmodule\n--- a\nstack\n";
    let prelude = format!("let m = use {{ source = './m' }}  let one = m {{ name = 'a' }}\n--- m/main.crn\n{module}");
    each_gives(&prelude, &[("[one.text, file('a'), file('m/../a')]", "['module\n', 'stack\n', 'stack\n']")]);
}

#[test]
fn what_cannot_be_read_is_an_error_at_the_call() {
    let large = vec![b'a'; limits::VALUE_BYTES + 1];
    for (expression, content, expected) in [
        ("file('gone')", &b""[..], "at `'gone'`: cannot read `gone`: there is no such file"),
        ("file('../../t')", b"", "it is outside the repository"),
        ("file('/stack/t')", b"", "not a relative path"),
        ("file('')", b"", "not a relative path"),
        ("file(1)", b"", "`file` takes a String, not an Int"),
        ("file(q.arn)", b"", "a path must be known while loading"),
        ("file(secret('t'))", b"", "a path cannot be a secret"),
        ("file('t')", b"one\ntw\xf6", "stack/t is not UTF-8, from line 2"),
        ("template_file('t', {})", b"\xff\xfea\0", "stack/t is in UTF-16"),
        ("file('t')", &large, "error[limit] at `'t'`: cannot read `t`: it is too large"),
        ("template_file('t', [])", b"", "takes a map of values, not a list"),
        ("templatefile('t', {})", b"", "did you mean `template_file`"),
    ] {
        let found = result(expression, content);
        assert!(found.contains(expected), "{expression}: {found}");
    }
}

#[test]
fn the_files_together_have_a_limit() {
    let content = vec![b'a'; 3 << 20];
    let main = "exports { it = for n in range(0, 11) { length(file(\"${n}\")) } }";
    let names = Vec::from_iter((0..11).map(|number| number.to_string()));
    let files = Vec::from_iter(names.iter().map(|name| (name.as_str(), content.as_slice())));
    assert_found(&with_files(main, &files).err().unwrap().0, &["cannot read `10`: it is too large"], main);
}

#[test]
fn a_template_takes_any_value_in_its_holes_and_keeps_all_else() {
    for (template, values, expected) in [
        (
            "a ${x} \\n \"q\" 'r' # $HOME $$ ${ n + 1 }\r\n",
            "{ x = 'b', n = 1 }",
            "'a b \\n \"q\" 'r' # $HOME $$ 2\r\n'",
        ),
        ("$${HOME} $${aws:username} ${'$'}${n}", "{ n = 5 }", "'${HOME} ${aws:username} $5'"),
        ("${for k, v in m { \"${k}=${v}\" } |> join(',')}", "{ m = { b = 2, a = 1 } }", "'a=1,b=2'"),
        ("${days ?? 7} ${if on { 'yes' } else { 'no' }}", "{ days = if false { 1 }, on = true }", "'7 yes'"),
        ("a ${arn} b ${queue.queue_url}", "{ arn = q.arn, queue = q }", "a <q.arn> b <q.queue_url>"),
        ("${json_encode({ Resource = arn })}", "{ arn = q.arn }", "{\"Resource\":\"<q.arn>\"}"),
        ("a ${if fifo { 'b' } else { 'c' }} d", "{ fifo = q.fifo_queue }", "a <q.fifo_queue> d"),
        ("", "{}", "''"),
    ] {
        assert_eq!(filled(template, values), expected, "{template}");
    }
}

#[test]
fn a_mistake_in_a_template_is_shown_there_with_the_escape() {
    for (template, expected) in [
        (
            "${HOME}",
            "at `HOME`: `HOME` is not among the template's values (add it at stack/main.crn:3:35, or write `$${`",
        ),
        ("${q.arn}", "`q` is not among"),
        ("${PORT:-80}", "write `$${` to keep it as text"),
        ("${#list[@]}\n", "write `$${` to keep it as text"),
        ("${}", "write `$${` to keep it as text"),
        ("${template_file('t', {})}", "a template cannot call `template_file`"),
        ("${again({ again = again })}", "a template cannot call `again`"),
        ("${env('STAGE')}", "a template cannot call `env`"),
        ("${[1]}", "at `[1]`: an interpolation takes a String"),
    ] {
        let found = filled(template, "{ again = template_file('t') }");
        assert!(found.contains(expected), "{template}: {found}");
    }
}

#[test]
fn a_files_own_names_keep_their_meaning() {
    each_gives(
        "fn file(a: String) { upper(a) }  let template_file = 'x'",
        &[("[file('a'), template_file]", "['A', 'x']")],
    );
}

fn soup(rng: &mut Rng, words: &[&str]) -> String {
    (0..rng.usize(..12)).map(|_| *rng.choice(words).unwrap()).collect()
}

#[test]
fn any_template_gives_a_string_or_an_error_with_its_place() {
    let words =
        ["${", "${", "}", "}", "$", "{", "a", "\"", "'", "\\", "#", "\n", "é", "upper(", ")", " if ", "/*", "<<A\n"];
    for seed in 0..1500 {
        let template = soup(&mut Rng::with_seed(seed), &words);
        assert_eq!(carina_syntax::parse_template(&template).syntax().to_string(), template);
        match with_files("exports { it = template_file('t', { a = 'A' }) }", &[("t", template.as_bytes())]) {
            Ok(config) => assert!(World::default().export(&config, "it").starts_with('\''), "{template}"),
            Err(errors) => assert!(errors.0[0].span.is_some(), "{template}"),
        }
        assert_eq!(filled(&template.replace("${", "$${"), "{}"), format!("'{template}'"));
    }
}

#[test]
fn an_unknown_leaves_the_rest_of_a_template_known_and_a_secret_hides_it_all() {
    let words = ["${a}", "${b}", "${upper(a)}", "${\"[${a}]\"}", "$${a}", "x", "\n", "é", "}"];
    for seed in 0..200 {
        let template = soup(&mut Rng::with_seed(seed), &words);
        let expected = |a: &str, upper: &str| {
            let holes =
                [("$${a}", "\0"), ("${\"[${a}]\"}", "[${a}]"), ("${upper(a)}", upper), ("${a}", a), ("${b}", "2")];
            holes.iter().fold(template.clone(), |text, (hole, value)| text.replace(hole, value)).replace('\0', "${a}")
        };
        let main = "exports { it = template_file('t', { a = q.queue_name, b = 2 }) }";
        let config = with_files(main, &[("t", template.as_bytes())]).unwrap();
        let (early, known) = (World::default().export(&config, "it"), format!("'{}'", expected("n", "N")));
        assert_eq!(early.trim_matches('\''), expected("<q.queue_name>", "<q.queue_name>"));
        assert_eq!(World::default().with_resource("q", r#"{"queue_name": "n"}"#).export(&config, "it"), known);
        for values in
            ["{ a = secret('n'), b = 2 }", "secret({ a = 'n', b = 2 })", "{ a = 'n', b = 2, c = [secret(1)] }"]
        {
            assert_eq!(filled(&template, values), format!("secret({known})"));
        }
    }
}

fn files_read(input: &str) -> Vec<PathBuf> {
    carina_lang::summarise(&loader(input), Path::new(STACK)).files.iter().map(|file| normalised(file)).collect()
}

#[test]
fn a_summary_has_every_file_that_is_read_or_tried() {
    let input = "
        let m = use { source = './m' }
        for name in ['a', 'b'] { m { name = name } }
        exports {
          staged  = file(\"${env('STAGE')}.txt\")
          unused  = if false { file('never') }
          decided = if decrypt('c2VhbGVk') == 'x' { file('then') } else { file('else') }
          listed  = file(trim(file('../index')))
        }
        --- ../index
        listed
        --- m/main.crn
        arguments { name: String }
        awscc.ssm.Parameter { type = 'String'  value = template_file(\"${name}.tpl\", {}) }";
    let expected =
        ["index", "stack/dev.txt", "stack/else", "stack/listed", "stack/m/a.tpl", "stack/m/b.tpl", "stack/then"];
    assert_eq!(files_read(input), expected.map(PathBuf::from));
}

#[test]
fn a_summary_has_a_module_whose_source_is_an_argument() {
    let input = "let m = use { source = './m' }  m { kind = 'n' }\n--- m/main.crn\narguments { kind: String }
        let inner = use { source = \"../${kind}\" }";
    assert_eq!(
        carina_lang::summarise(&loader(input), Path::new(STACK)).modules,
        ["stack/m", "stack/n"].map(PathBuf::from)
    );
}

#[test]
fn a_loop_that_comes_later_reads_inside_the_folder_that_is_written() {
    let input = "let net = upstream_state { source = '../net' }
        let p = for name in net.names { awscc.ssm.Parameter { type = string  value = file(\"texts/${name}\") } }
        --- texts/a\nA\n--- other\nB\n--- ../net/main.crn\nexports { names: list(String) = [file('own')] }";
    assert_eq!(files_read(input), [PathBuf::from("stack/texts")]);
    let world = |names| World::default().with_exports("net", json(names));
    let expanded = world(r#"{"names": ["a"]}"#).expanded(load(input)).unwrap();
    assert_eq!(World::default().resources(&expanded), ["p[0] {type = 'String', value = 'A\n'}"]);
    let refused = world(r#"{"names": ["../other"]}"#).expanded(load(input)).err().unwrap();
    assert_found(&refused.0, &["leaves its folder"], input);
}

#[test]
fn a_module_on_its_own_may_take_its_paths_as_arguments() {
    let module = "arguments { one: String  many: list(String) }
        attributes { a = template_file(one, {})  b = for path in many { file(path) } }";
    let validated = validate(&loader_of([(format!("{STACK}/main.crn"), module.into())]), Path::new(STACK));
    assert_found(&validated.map_or_else(|errors| errors.0, |valid| valid.warnings), &[], module);
}

#[test]
fn on_disk_nothing_outside_the_git_repository_is_read() {
    let top = tempfile::tempdir().unwrap();
    let (repo, stack) = (top.path().join("repo"), top.path().join("repo/app"));
    std::fs::create_dir_all(&stack).unwrap();
    std::fs::write(top.path().join("private"), "outside").unwrap();
    std::fs::write(repo.join("shared"), "inside").unwrap();
    for (link, target) in [("out", "../../private"), ("up", "../.."), ("in", "../shared"), ("git", "../.git")] {
        std::os::unix::fs::symlink(target, stack.join(link)).unwrap();
    }
    let read = |path: &str| {
        std::fs::write(stack.join("main.crn"), format!("exports {{ it = file('{path}') }}")).unwrap();
        match carina_lang::load(&Loader { files: Arc::new(DiskFiles), ..loader("") }, &stack) {
            Ok(config) => World::default().export(&config, "it"),
            Err(errors) => errors.0[0].message.clone(),
        }
    };
    assert_eq!(read("../../private"), "'outside'");
    std::fs::create_dir(repo.join(".git")).unwrap();
    std::fs::write(repo.join(".git/config"), "token").unwrap();
    assert_eq!([read("in"), read("../shared")], ["'inside'", "'inside'"]);
    for path in
        ["../../private", "../../gone", "out", "up/private", "../../repo/shared", "../.git/config", "git/config"]
    {
        assert_eq!(read(path), format!("cannot read `{path}`: it is outside the repository"));
    }
    assert_eq!(read("."), "cannot read `.`: it is not a regular file");
}
