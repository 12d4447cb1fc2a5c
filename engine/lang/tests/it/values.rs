//! Expressions and functions.

use crate::harness::*;

const VPC: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }";

#[test]
fn literals_and_interpolation() {
    each_gives(
        "let n = 3  let xs = ['a', 'b']",
        &[
            ("[1, -2, 1.5, true, 'it\\'s', \"a\\tb\\$\"]", "[1, -2, 1.5, true, 'it's', 'a\tb$']"),
            ("[90s, 2min, 1h, 3hours]", "[90, 120, 3600, 10800]"),
            ("{ b = 1, 'a:b' = 2  c { d = 3 }  c { d = 4 } }", "{a:b = 2, b = 1, c = [{d = 3}, {d = 4}]}"),
            ("{ let hidden = 1  shown = hidden }", "{shown = 1}"),
            ("\"${n}\"", "'3'"),
            ("\"${2.0} ${0.5} ${true} $ ${ join('-', xs) } ${upper(\"a\")}\"", "'2 0.5 true $ a-b A'"),
            ("<<-END\n    one ${n}\n      two\\n\n    END", "'one 3\n  two\\n'"),
            ("<<'END'\n${n}\nEND", "'${n}'"),
        ],
    );
    each_fails(
        VPC,
        &[
            ("\"${}\"", "empty interpolation"),
            ("\"${5min}\"", "not a Duration"),
            ("\"${[1]}\"", "not a list"),
            ("\"${nothing}\"", "`nothing` is not defined"),
            ("\"${aws.Region.eu_west_1}\"", "an enum's word is no text"),
            ("\"${vpc}\"", "name one of its attributes"),
            ("\"${vpc.cidr_block_associations}\"", "not a list"),
            ("'${vpc.vpc_id}'", "warning[interpolation]"),
            ("99999999999999999999", "too large"),
            ("null", "there is no null"),
            ("{ a = 1, a = 2 }", "warning[duplicate]"),
        ],
    );
}

#[test]
fn built_in_functions() {
    each_gives(
        "",
        &[
            ("[upper('straße'), lower('ÉA'), trim('\u{2003} a b\n')]", "['STRASSE', 'éa', 'a b']"),
            ("[replace('a', 'bb', 'banana'), replace('', '-', 'ab')]", "['bbbnbbnbb', '-a-b-']"),
            ("[split(',', 'a,,b'), split(',', ''), split('', 'ab')]", "[['a', '', 'b'], [''], ['', 'a', 'b', '']]"),
            (
                "[join('/', ['a', 1, 2.5, true, 120s, 7200s, 61s, 0s]), join('/', [])]",
                "['a/1/2.5/true/2min/2h/61s/0s', '']",
            ),
            ("concat([9], [1])", "[1, 9]"),
            ("flatten([[1, [2]], 3])", "[1, [2], 3]"),
            ("[length('é'), length([1, 2, 3]), length({ a = 1 })]", "[2, 3, 1]"),
            ("[keys({ b = 1, a = 2 }), values({ b = 1, a = 2 })]", "[['a', 'b'], [2, 1]]"),
            ("[lookup({ a = 1 }, 'a', 0), 5 |> lookup({ a = 1 }, 'b')]", "[1, 5]"),
            ("[map('.a', [{ a = 1 }, { a = 2 }]), map('.a', { k = { a = 3 } })]", "[[1, 2], {k = 3}]"),
            ("[min(1, 2), max(1, 2), min(1, 2.5), max(-1.5, -2)]", "[1, 2, 1.0, -1.5]"),
            ("[cidr_subnet('10.8.0.0/16', 4, 3), cidr_subnet('10.8.9.9/16', 0, 0)]", "['10.8.48.0/20', '10.8.0.0/16']"),
            ("cidr_subnet('0.0.0.0/0', 32, 4294967295)", "'255.255.255.255/32'"),
            ("[env('STAGE'), env('EMPTY'), env('WITHHELD')]", "['dev', '', <withheld env('WITHHELD')>]"),
            (
                "[decrypt('c2VhbGVk'), decrypt('c2Vh\nbGVk', 'alias/k')]",
                "[secret('unsealed-4711'), secret('unsealed-4711')]",
            ),
        ],
    );
    each_fails(
        VPC,
        &[
            ("upper(1)", "`upper` takes a String, not an Int"),
            ("upper()", "takes 1 argument, not 0"),
            ("upper('a', 'b')", "takes 1 argument, not 2"),
            ("uper('a')", "did you mean `upper`?"),
            ("join('-', [[1]])", "not a list"),
            ("join('-', [enabled])", "`enabled` is not defined"),
            ("join('-', vpc.vpc_id)", "`join` takes a list"),
            ("map('a', [])", "with a dot before it"),
            ("map('.b', [{ a = 1 }])", "one lacks it"),
            ("length(1)", "a list, a map or a String"),
            ("cidr_subnet('::', 1, 0)", "takes a CIDR block"),
            ("cidr_subnet('10.0.0.0/30', 3, 0)", "cannot add this many bits"),
            ("cidr_subnet('10.0.0.0/16', -1, 0)", "cannot add this many bits"),
            ("cidr_subnet('10.0.0.0/16', 2, 4)", "no subnet of this number"),
            ("env('UNSET')", "env('UNSET') has no value: the variable is not set"),
            ("env(vpc.vpc_id)", "must be known while loading"),
            ("decrypt('%%')", "not base64"),
            ("decrypt('b3RoZXI=')", "no key decrypts it"),
        ],
    );
}

#[test]
fn pipes_closures_and_composition_work_across_files() {
    let prelude = "--- z.crn\nlet slug = split(' ') >> join('-')  let dashed = replace('_')";
    each_gives(
        prelude,
        &[
            ("'blue green' |> slug() |> upper()", "'BLUE-GREEN'"),
            ("dashed('-', 'a_b')", "'a-b'"),
            ("'a_b' |> dashed('+')", "'a+b'"),
        ],
    );
    each_fails(
        prelude,
        &[
            ("slug", "still lacks arguments"),
            ("slug('a', 'b')", "takes 2 arguments, not 3"),
            ("slug >> 'a'", "`>>` takes two functions"),
        ],
    );
}

#[test]
fn user_functions() {
    let prelude = "
        let top = { a = 1 }
        fn label(app: String, stage: String = 'dev'): String { let parts = [app, stage]  parts |> join('-') }
        fn size(options, big: Bool) { if big { options.large } else { options.small } }
        fn loose(items: list(Int)) { items }
        fn scaled(by: Float) { by }
        fn lies(): Int { 'a' }
        fn peeks() { top.a }
        fn ping() { pong() }
        fn pong() { ping() }
        let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }";
    each_gives(
        prelude,
        &[
            ("[label('web'), 'prod' |> label('web')]", "['web-dev', 'web-prod']"),
            ("size({ large = 9, small = 1 }, true)", "9"),
            ("loose(['a'])", "['a']"),
            ("label(vpc.vpc_id)", "<vpc.vpc_id>-dev"),
        ],
    );
    each_fails(
        prelude,
        &[
            ("label()", "takes 1 to 2 arguments, not 0"),
            ("label(1)", "the parameter `app` of `label` takes a String, not an Int"),
            ("scaled(1)", "takes a Float, not an Int"),
            ("lies()", "the result of `lies` takes an Int"),
            ("peeks()", "a function sees only its parameters"),
            ("ping()", "calls itself"),
        ],
    );
    each_reports(
        "",
        &[
            ("fn upper(a) { a }", "is a built-in function"),
            ("fn f(a = 1, b) { a }", "follows an optional one"),
            ("fn f() { 1 }  fn f() { 2 }", "defined twice"),
        ],
    );
}

#[test]
fn access_works_on_any_value() {
    let prelude = "let cfg = { list = [10, 20], 'a-b' = { c = 1 } }  let key = 'a-b'";
    each_gives(prelude, &[("[cfg.list[1], cfg[key].c, split('/', 'a/b')[1], ([1, 2])[0]]", "[20, 1, 'b', 1]")]);
    each_fails(
        prelude,
        &[
            ("cfg.lsit", "did you mean `list`?"),
            ("cfg.list[2]", "its length is 2"),
            ("cfg.list[-1]", "cannot be negative"),
            ("cfg.list[true]", "an Int or a String"),
            ("key.length", "takes a map, not a String"),
            ("cgf.list", "did you mean `cfg`?"),
        ],
    );
}

#[test]
fn arithmetic_and_conditions() {
    each_gives(
        "let n = 7",
        &[
            ("[1 + 2 * 3, (1 + 2) * 3, 10 - 3 - 2, n / 2, -n / 2, n % 4]", "[7, 9, 5, 3, -3, 3]"),
            (
                "[1 < 1.5, 2 == 2.0, 60s == 1min, 'a' != 'b', !n == 7, n != null]",
                "[true, true, true, true, false, true]",
            ),
            ("[false && 1 / 0 == 1, true || 1 / 0 == 1]", "[false, true]"),
            ("if env('STAGE') == 'prod' { 1 / 0 } else if n > 5 { let m = 2  m } else { 3 }", "2"),
        ],
    );
    each_fails(
        VPC,
        &[
            ("1 / 0", "divides by zero"),
            ("9223372036854775807 + 1", "does not fit"),
            ("-9223372036854775808 / -1", "does not fit"),
            ("'a' + 'b'", "join strings by interpolation"),
            ("1.5 * 2", "takes an Int"),
            ("'a' < 'b'", "two numbers or two Durations"),
            ("1 == '1'", "not an Int and a String"),
            ("[1] == [1]", "not a list"),
            ("1 + if false { 1 }", "not an absent value"),
            ("if 'yes' { 1 } else { 2 }", "`if` takes a Bool"),
            ("if vpc.enable_dns_support { 1 } else { 2 }", "must be known while loading"),
            ("if env('WITHHELD') == 'a' { 1 } else { 2 }", "env('WITHHELD'), which this run may not read"),
        ],
    );
}

#[test]
fn a_fallback_serves_for_what_is_absent() {
    each_gives(
        "let opts = { size = 5, list = [] }  let bound = opts.count ?? 2  let off = if false { awscc.sqs.Queue {} }",
        &[
            ("[opts.size ?? 1, opts.count ?? 1, opts.a.b ?? opts.list[0] ?? 3, bound]", "[5, 1, 3, 2]"),
            ("off.arn ?? 'none'", "'none'"),
        ],
    );
    each_fails("", &[("nothing ?? 1", "`nothing` is not defined"), ("upper(1) ?? 'a'", "takes a String")]);
}

#[test]
fn a_fallback_after_a_reference_keeps_the_result_that_carina_gives() {
    let input = format!(
        "{VPC}
        let bound = vpc.instance_tenancy ?? 'x'
        exports {{ inline = vpc.vpc_id ?? 'x'  bound = bound  chained = vpc.instance_tenancy ?? vpc.vpc_id ?? 'x' }}"
    );
    reports(&input, &["warning[fallback] at `vpc.vpc_id`"]);
    let config = load(&input);
    let all = |world: World| ["inline", "bound", "chained"].map(|name| world.export(&config, name));
    assert_eq!(all(World::default()), ["'x'", "<vpc.instance_tenancy>", "<vpc.instance_tenancy>"]);
    assert_eq!(all(World::default().with_resource("vpc", r#"{"vpc_id": "vpc-1"}"#)), ["'x'", "'x'", "'vpc-1'"]);
    assert_eq!(
        all(World::default().with_resource("vpc", r#"{"instance_tenancy": "host"}"#)),
        ["'x'", "'host'", "'host'"]
    );
}

#[test]
fn what_waits_for_a_reference_is_finished_later() {
    let cases = [
        ("\"in ${vpc.vpc_id}!\"", "in <vpc.vpc_id>!", "'in vpc-1!'"),
        ("join(',', ['a', vpc.vpc_id])", "a,<vpc.vpc_id>", "'a,vpc-1'"),
        ("split('-', upper(vpc.vpc_id))[0]", "<vpc.vpc_id>", "'VPC'"),
        ("length(vpc.cidr_block_associations) * 2", "<vpc.cidr_block_associations>", "4"),
        ("concat([vpc.vpc_id], ['a'])", "['a', <vpc.vpc_id>]", "['a', 'vpc-1']"),
        ("flatten([vpc.cidr_block_associations, 'z'])", "<vpc.cidr_block_associations>", "['x', 'y', 'z']"),
        (
            "[vpc.tags.Name, vpc.cidr_block_associations[1]]",
            "[<vpc.tags.Name>, <vpc.cidr_block_associations[1]>]",
            "['n', 'y']",
        ),
    ];
    let world = World::default()
        .with_resource("vpc", r#"{"vpc_id": "vpc-1", "cidr_block_associations": ["x", "y"], "tags": {"Name": "n"}}"#);
    for (expression, before, after) in cases {
        let config = load(&format!("{VPC}\nexports {{ it = {expression} }}"));
        assert_eq!([World::default().export(&config, "it"), world.export(&config, "it")], [before, after]);
    }
    let absent = world.export(&load(&format!("{VPC}\nexports {{ it = vpc.tags.Other }}")), "it");
    assert!(absent.contains("`vpc.tags.Other` has no value"), "{absent}");
}

#[test]
fn what_is_made_from_a_secret_is_secret() {
    each_gives(
        &format!("{VPC}  let s = secret('pw')  let m = secret({{ a = {{ b = 1 }} }})"),
        &[
            ("[\"x${s}\", upper(s), length(s), s == 'pw']", "[secret('xpw'), secret('PW'), secret(2), secret(true)]"),
            ("[join('-', ['a', s]), m.a.b, keys(m)]", "[secret('a-pw'), secret(1), secret(['a'])]"),
            ("[lookup({ pw = 1 }, s, 0), lookup({ a = 1 }, 'a', s)]", "[secret(1), 1]"),
            ("[flatten([secret([1]), 2]), if s == 'pw' { 1 } else { 2 }]", "[secret([1, 2]), secret(1)]"),
            ("[\"${s}${vpc.vpc_id}\", join('', [s, vpc.vpc_id])]", "[secret(pw<vpc.vpc_id>), secret(pw<vpc.vpc_id>)]"),
            ("\"a${decrypt(env('WITHHELD'))}\"", "secret(a<withheld env('WITHHELD')>)"),
        ],
    );
    each_reports(
        "let s = secret('pw')",
        &[
            ("let a = { pw = 1 }[s]", "an index cannot be a secret"),
            ("if s == 'pw' { awscc.sqs.Queue {} }", "a secret cannot decide"),
            ("for _, _ in secret({ a = 1 }) { awscc.sqs.Queue {} }", "cannot go over a secret map"),
            ("backend s3 { bucket = s  key = 'k' }", "`bucket` cannot be a secret"),
        ],
    );
}
