//! The built-in functions that Carina lacks, case by case.

use crate::harness::*;

const QUEUE: &str = "let q = awscc.sqs.Queue {}";

#[test]
fn lists_and_maps() {
    each_gives(
        "",
        &[
            ("{ a = 1, b = 2 } |> merge({ b = 3, c = 4 })", "{a = 1, b = 3, c = 4}"),
            ("zip_map(['b', 'a', 'b'], [1, 2, 3])", "{a = 2, b = 3}"),
            ("[contains(1, [1.0]), contains('1', [1]), contains([{ a = 1 }], [[{ a = 1 }]])]", "[true, false, true]"),
            ("[contains('a', { a = 1 }), contains('b', { a = 'b' }), contains('an', 'banana')]", "[true, false, true]"),
            ("[range(-1, 2), range(3, 3), range(3, 1)]", "[[-1, 0, 1], [], []]"),
            ("[slice(1, 3, range(0, 5)), slice(1, 9, [0, 1]), slice(2, 1, [0, 1, 2])]", "[[1, 2], [1], []]"),
            ("[sort(['b', 'a10', 'B', 'a9']), sort([10, 9, 9.5])]", "[['B', 'a10', 'a9', 'b'], [9, 9.5, 10]]"),
            ("distinct([2, '2', 2.0, [1], 1, [1]])", "[2, '2', [1], 1]"),
            ("distinct([9007199254740993, 9007199254740992])", "[9007199254740993, 9007199254740992]"),
        ],
    );
    each_fails(
        "",
        &[
            ("merge([1], {})", "takes a map, not a list"),
            ("zip_map(['a'], [])", "as many values as keys"),
            ("zip_map([1], [1])", "a key of `zip_map` takes a String"),
            ("contains(tcp, ['tcp'])", "`tcp` is not defined"),
            ("slice(-1, 1, [])", "no negative number"),
            ("sort([1, 'a'])", "only Strings, only numbers"),
            ("sort([[1]])", "only Strings, only numbers"),
            ("range(-9223372036854775807, 9223372036854775807)", "error[limit]"),
        ],
    );
}

#[test]
fn strings_and_numbers() {
    each_gives(
        "",
        &[
            ("[starts_with('ab', 'abc'), starts_with('abc', 'ab'), 'abc' |> ends_with('bc')]", "[true, false, true]"),
            ("[substr(1, 2, 'é設定x'), substr(2, 9, 'abc'), substr(9, 1, 'abc')]", "['設定', 'c', '']"),
            ("[to_string(1), to_string(1.5), to_string(true), to_string('a')]", "['1', '1.5', 'true', 'a']"),
            ("[to_int('-12'), to_int('007'), to_int(3)]", "[-12, 7, 3]"),
            ("[cidr_host('10.0.1.9/24', 5), cidr_host('10.0.1.0/24', -1)]", "['10.0.1.5', '10.0.1.255']"),
            ("[cidr_subnet('2001:db8::/56', 8, 17), cidr_host('::/0', 1)]", "['2001:db8:0:11::/64', '::1']"),
            ("[cidr_subnet('::/0', 0, 0), cidr_subnet('::/0', 128, 2)]", "['::/0', '::2/128']"),
        ],
    );
    each_fails(
        "",
        &[
            ("to_string([1])", "`json_encode` makes text"),
            ("to_int('1.5')", "the digits of a 64-bit integer"),
            ("cidr_host('10.0.0.0/24', 256)", "no address of this number"),
            ("cidr_host('10.0.0.0/24', -257)", "no address of this number"),
            ("cidr_subnet('2001:db8::/56', 73, 0)", "cannot add this many bits"),
        ],
    );
}

#[test]
fn json_and_yaml() {
    each_gives(
        "",
        &[
            (r#"json_encode({ b = [1, 2.0, true], a = "é\n\"" })"#, r#"'{"a":"é\n\"","b":[1,2.0,true]}'"#),
            (r#"json_decode('{"a": [1, null, 1e2], "b": null}')"#, "{a = [1, 100.0]}"),
            (
                r#"yaml_decode("a: [1, 0x1f, 1.5, no, '2', ~, .inf]\nb:\nc: |\n  x\n")"#,
                "{a = [1, 31, 1.5, 'no', '2', '.inf'], c = 'x\n'}",
            ),
            (r#"yaml_decode("account: 012345678901\n80: !!str 80")"#, "{80 = '80', account = '012345678901'}"),
            (r#"yaml_decode("base: &b {x: 1, y: 2}\nown: {y: 3, <<: *b}").own"#, "{x = 1, y = 3}"),
        ],
    );
    each_fails(
        QUEUE,
        &[
            ("json_encode({ effect = allow })", "`allow` is not defined"),
            ("json_encode([q])", "name one of its attributes"),
            ("json_encode(1h)", "not a Duration"),
            ("json_decode('{\"a\": }')", "not JSON: expected value at line 1 column 7"),
            ("json_decode('99999999999999999999')", "beyond 64 bits"),
            ("json_decode('null')", "nothing but null"),
            ("yaml_decode('')", "nothing but null"),
            (r#"yaml_decode("a: 1\nb: !Ref c")"#, "a tag that it does not know on line 2"),
            (r#"yaml_decode("a: 1\na: 2")"#, "a key for the second time on line 2"),
            (r#"yaml_decode("1\n---\n2")"#, "a second document"),
            ("yaml_decode('&a [*a]')", "an alias inside what it names"),
            ("yaml_decode('[')", "not YAML"),
        ],
    );
}

#[test]
fn a_document_that_is_too_deep_or_doubles_itself_is_refused() {
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    let doubling: String = (0..50).map(|n| format!("a{0}: &a{0} [*a{n}, *a{n}]\n", n + 1)).collect();
    each_fails(
        "",
        &[
            (&format!("json_decode('{deep}')"), "nested deeper than the limit"),
            (&format!("yaml_decode('{deep}')"), "error["),
            (&format!("yaml_decode('{}1')", "- ".repeat(10_000)), "error["),
            (&format!("yaml_decode('a0: &a0 x\n{doubling}')"), "larger than the limit"),
        ],
    );
}

#[test]
fn what_is_known_around_an_unknown_is_kept() {
    each_gives(
        QUEUE,
        &[
            (
                r#"json_encode({ a = q.arn, b = "\"${q.arn}/*", c = q.delay_seconds, d = upper(q.arn) })"#,
                r#"{"a":"<q.arn>","b":"\"<q.arn>/*","c":<q.delay_seconds>,"d":"<q.arn>"}"#,
            ),
            ("merge({ a = q.arn }, { b = 1 })", "{a = <q.arn>, b = 1}"),
            ("[zip_map(['a'], [q.arn]), slice(1, 2, [q.arn, 2])]", "[{a = <q.arn>}, [2]]"),
            ("[contains('a', [q.arn, 'a']), contains('b', [q.arn, 'a'])]", "[true, <q.arn>]"),
            (
                r#"[starts_with('a', "ab${q.arn}"), starts_with('x', "ab${q.arn}"), starts_with('abc', "ab${q.arn}")]"#,
                "[true, false, <q.arn>]",
            ),
        ],
    );
}

#[test]
fn a_file_keeps_its_own_names() {
    each_gives("fn merge(a, b) { a + b }", &[("merge(1, 2)", "3")]);
    each_gives("let sort = split(',')", &[("sort('b,a')", "['b', 'a']")]);
    each_gives("let range = range(0, 2)  let slice = 1", &[("slice(slice, 2, range)", "[1]")]);
    reports("fn upper(a) { a }", &["is a built-in function"]);
    declares(
        "let t = awscc.dynamodb.Table { key_schema = [{ attribute_name = 'a', key_type = range }] }",
        &["t {key_schema = [{attribute_name = 'a', key_type = 'RANGE'}]}"],
    );
}

#[test]
fn terraforms_names_get_a_suggestion() {
    each_fails("", &[("startswith('ab', 'a')", "did you mean `starts_with`? It is `starts_with(prefix, text)`")]);
    assert_eq!(fixed("let a = jsonencode(tostring(1))"), "let a = json_encode(to_string(1))");
}
