//! What holds for every configuration, tried on generated ones.

use carina_lang::*;
use fastrand::Rng;

use crate::harness::*;

const PASSWORD: &str = "zq7pass";

fn for_each_seed(count: u64, mut test: impl FnMut(&mut Rng)) {
    (0..count).for_each(|seed| test(&mut Rng::with_seed(seed)));
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Forms by the type that they give. `S`, `I`, `L` and `M` stand for a String, an Int, a list and a map.
fn forms(ty: char) -> &'static [&'static str] {
    match ty {
        'S' => &[
            "\"a${S}-${I}\"",
            "upper(S)",
            "lower(S)",
            "trim(S)",
            "replace(S, S, S)",
            "join(S, L)",
            "lookup(M, S, S)",
            "L[0]",
            "M.k",
            "same(S)",
            "(S |> shout())",
            "cidr_subnet('10.0.0.0/8', 8, min(I, 9))",
        ],
        'I' => &["length(S)", "length(L)", "(I + I)", "(I * I % 7)", "max(I, I)"],
        'L' => &[
            "[S, S]",
            "split(S, S)",
            "concat(L, L)",
            "flatten([L, S])",
            "keys(M)",
            "values(M)",
            "map('.k', [M, M])",
            "(for x in (L) { upper(x) })",
            "concat((for _, v in (M) { S }), sort(L))",
        ],
        _ => &["{ k = S }", "{ j = S, k = S }", "same(M)"],
    }
}

const FUNCTIONS: &str = "fn same(value) { value }  let shout = split(' ') >> join('!')";

/// Well typed, except that a part is of a wrong type once in `mistakes` times.
fn expression(rng: &mut Rng, ty: char, depth: usize, leaves: &[&str], mistakes: Option<u32>) -> String {
    let is_mistake = mistakes.is_some_and(|rarity| rng.u32(..rarity) == 0);
    let ty = if is_mistake { ['S', 'I', 'L', 'M'][rng.usize(..4)] } else { ty };
    let form = match (depth, ty) {
        (0, 'S') => return pick(rng, leaves).to_owned(),
        (0, 'I') => "3",
        (0, 'L') => "[S]",
        (0, _) => "{ k = S }",
        _ => pick(rng, forms(ty)),
    };
    let part = |letter: char| match letter {
        'S' | 'I' | 'L' | 'M' => {
            let depth = rng.usize(..depth.max(1));
            expression(rng, letter, depth, leaves, mistakes)
        }
        other => other.to_string(),
    };
    form.chars().map(part).collect()
}

fn exported(input: &str, world: &World) -> Result<Value, Diagnostics> {
    let config = try_load(input)?;
    config.exports[0].value.resolve(&world.facts(&config))
}

/// With each secret left out.
fn public(value: &Value) -> String {
    match value {
        Value::Secret(_) => "(secret)".to_owned(),
        Value::List(items) => format!("{:?}", items.iter().map(public).collect::<Vec<_>>()),
        Value::Map(fields) => {
            format!("{:?}", fields.iter().map(|(key, value)| (key, public(value))).collect::<Vec<_>>())
        }
        _ => shown(value),
    }
}

#[test]
fn a_value_that_comes_later_gives_what_it_would_have_given_at_once() {
    let world = World::default().with_resource("q", r#"{"queue_name": "big orders"}"#);
    for_each_seed(300, |rng| {
        let text = expression(rng, 'S', 4, &["it", "'k'", "secret(it)"], None);
        let input =
            |it: &str| format!("{FUNCTIONS}  let q = awscc.sqs.Queue {{}}  let it = {it}  exports {{ a = {text} }}");
        let at_once = exported(&input("'big orders'"), &world).unwrap();
        assert_eq!(shown(&exported(&input("q.queue_name"), &world).unwrap()), shown(&at_once), "for {text}");

        // What is shown as known beforehand must be true.
        match exported(&input("q.queue_name"), &World::default()).unwrap() {
            Value::Unknown(unknown) => {
                let known = unknown
                    .parts()
                    .iter()
                    .filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
                known.for_each(|known| assert!(shown(&at_once).contains(known.as_str()), "for {text}"));
            }
            early if early.find_unknown().is_none() => assert_eq!(early, at_once, "for {text}"),
            _ => {}
        }
    });
}

#[test]
fn nothing_public_depends_on_a_secret() {
    for_each_seed(300, |rng| {
        let ty = ['S', 'I', 'L', 'M'][rng.usize(..4)];
        let text = expression(rng, ty, 4, &["pw", "'k'", "q.arn"], None);
        let seen = |password: &str| {
            let input = format!(
                "{FUNCTIONS}  let q = awscc.sqs.Queue {{}}  let pw = secret('{password}')  exports {{ a = {text} }}"
            );
            public(&exported(&input, &World::default()).unwrap())
        };
        assert_eq!(seen("k"), seen("a much k longer one"), "for {text}");
    });
}

#[test]
fn no_diagnostic_shows_a_secret() {
    let attributes =
        ["cidr_block", "instance_tenancy", "enable_dns_support", "tags", "cidr_block_prefix", "ipv4_ipam_pool_id"];
    let direct = format!("secret('{PASSWORD}')");
    let world = World::default().with_resource("q", r#"{"arn": "arn"}"#);
    let mut errors = 0;
    for_each_seed(400, |rng| {
        let text = expression(rng, 'S', 3, &["pw", &direct, "decrypt('c2VhbGVk')", "q.arn", "'k'"], Some(6));
        let attribute = pick(rng, &attributes);
        let input = format!(
            "{FUNCTIONS}  let q = awscc.sqs.Queue {{}}  let pw = {direct}  let v = awscc.ec2.Vpc {{ {attribute} = {text} }}"
        );
        let failure = try_load(&input).and_then(|config| config.resources[1].resolve(&world.facts(&config)));
        errors += usize::from(failure.is_err());
        let told = format!("{} {failure:?}", failure.as_ref().err().map(ToString::to_string).unwrap_or_default())
            .to_lowercase();
        assert!(!told.contains(PASSWORD) && !told.contains(DECRYPTED), "for {text}:\n{told}");
    });
    assert!(errors > 300, "only {errors} cases had a diagnostic");
}

fn any_unknown(rng: &mut Rng) -> Value {
    let text = || "a".to_owned();
    let reasons = [
        Reason::GeneratedName,
        Reason::AfterApply { reference: text() },
        Reason::LoopElement { name: text(), collection: text() },
        Reason::UpstreamRef { binding: text(), reference: text() },
        Reason::PostCreateReadIncomplete { reference: text(), detail: text() },
        Reason::Withheld { source: text() },
    ];
    let reason = rng.choice(reasons).unwrap();
    Value::Unknown(if rng.bool() { Unknown::new(reason) } else { Unknown::after("start", reason) })
}

#[test]
fn an_unknown_equals_nothing_and_cannot_be_sent() {
    for_each_seed(200, |rng| {
        let mut value = any_unknown(rng);
        for _ in 0..rng.usize(..5) {
            value = match rng.u8(..3) {
                0 => Value::List(vec![Value::Int(1), value]),
                1 => Value::Map(Fields::from([("k".to_owned(), value)])),
                _ => Value::secret(value),
            };
        }
        assert_ne!(value, value.clone());
        assert!(value.expose().is_err());
    });
}

#[test]
fn checks_go_on_around_an_unknown() {
    let fields = [
        ("ip_protocol", "tcp", "tpc"),
        ("from_port", "1", "'1'"),
        ("cidr_ip", "'0.0.0.0/0'", "'0.0.0.0'"),
        ("description", "'a'", "1"),
    ];
    for_each_seed(60, |rng| {
        let mut mistakes = 0;
        let mut field = |(name, good, bad): (&str, &str, &str)| {
            let value = pick(rng, &[good, bad, "env('WITHHELD')"]);
            mistakes += usize::from(value == bad);
            format!("{name} = {value}")
        };
        let rule = fields.map(&mut field).join("  ");
        let input = format!(
            "awscc.ec2.SecurityGroup {{ group_description = env('WITHHELD')  security_group_ingress {{ {rule} }} }}"
        );
        assert_eq!(diagnostics(&input).len(), mistakes, "for {rule}");
    });
}

#[test]
fn damaged_text_gives_a_configuration_or_an_error() {
    let whole = "provider awscc { region = aws.Region.eu_west_1 default_tags = { A = 'b' } } \
        let m = use { source = './m' } fn f ( a : list ( Int ) , b = 1 ) : Int { let c = a [ 0 ] ?? 2 c * b } \
        let zone = awscc.route53.HostedZone { name = \"${ f ( [ 1 ] ) }.com\" directives { ignore_changes = [ name ] } } \
        let s = for ( _ , x ) in zone.name_servers { m { name = x |> upper ( ) } } \
        let w = wait zone { until = zone.name == 'a' timeout = 1h } \
        if 1 < 2 { awscc.sqs.Queue { tag { key = w.id value = secret ( s [ 0 ] . arn ) } } } \
        moved { from = awscc.sqs.Queue 'a' to = awscc.sqs.Queue 'b' } exports { a : String = w.id }";
    let module = "\n--- m/main.crn\narguments { name: String }  let q = awscc.sqs.Queue { queue_name = name }  attributes { arn = q.arn }";
    reports(&format!("{whole}{module}"), &[]);
    let world = World::default().with_resource("zone", r#"{"name_servers": ["a"], "id": "z"}"#);
    for_each_seed(1000, |rng| {
        let mut words: Vec<&str> = whole.split(' ').collect();
        for _ in 0..rng.usize(1..4) {
            let (here, there) = (rng.usize(..words.len()), rng.usize(..words.len()));
            match rng.u8(..3) {
                0 => drop(words.remove(here)),
                1 => words.insert(here, words[there]),
                _ => words[here] = words[there],
            }
        }
        let input = words.join(" ") + module;
        match try_load(&input).and_then(|config| world.expanded(config)) {
            Ok(config) => assert_eq!(world.resources(&config).len(), config.resources.len()),
            Err(errors) => assert!(errors.to_string().contains("error["), "no error for {input}"),
        }
    });
}
