//! What holds for each built-in function that Carina lacks, tried on generated arguments.

use std::io::Write;
use std::process::{Command, Stdio};

use carina_lang::*;
use fastrand::Rng;
use serde_json::json;

use crate::harness::{load, shown};

/// Each function, with a letter for each argument that [`argument`] can make.
const FUNCTIONS: &[(&str, &str)] = &[
    ("base64_encode", "S"),
    ("cidr_host", "CI"),
    ("cidr_subnet", "CII"),
    ("contains", "SL"),
    ("contains", "VW"),
    ("contains", "SM"),
    ("distinct", "W"),
    ("ends_with", "SS"),
    ("json_decode", "J"),
    ("json_encode", "V"),
    ("merge", "MM"),
    ("range", "II"),
    ("sha256", "S"),
    ("slice", "IIW"),
    ("sort", "L"),
    ("starts_with", "SS"),
    ("substr", "IIS"),
    ("to_int", "D"),
    ("to_string", "S"),
    ("yaml_decode", "J"),
    ("zip_map", "LL"),
];

fn text(rng: &mut Rng) -> String {
    let alphabet = ['a', 'a', 'a', 'b', 'b', '"', '\\', '\n', '\u{1}', '\u{7f}', 'é', '😀', '{', '/'];
    (0..rng.usize(..4)).map(|_| rng.choice(alphabet).unwrap()).collect()
}

fn argument(rng: &mut Rng, letter: char, depth: usize) -> Value {
    match letter {
        'S' => Value::String(text(rng)),
        'I' => Value::Int(rng.i64(0..4)),
        'D' => Value::String(rng.i64(..).to_string()),
        'C' => Value::String(rng.choice(["10.1.2.3/16", "2001:db8::/56", "0.0.0.0/0"]).unwrap().to_owned()),
        'J' => Value::String(as_json(&argument(rng, 'V', depth)).to_string()),
        'L' => Value::List((0..2).map(|_| argument(rng, 'S', 0)).collect()),
        'W' => Value::List((0..rng.usize(..4)).map(|_| argument(rng, 'V', depth)).collect()),
        'M' => Value::Map((0..rng.usize(..4)).map(|_| (text(rng), argument(rng, 'V', depth))).collect()),
        _ => match rng.u8(..if depth == 0 { 4 } else { 6 }) {
            0 => Value::Bool(rng.bool()),
            1 => Value::Float(f64::from(rng.i32(-999..999)) * 10_f64.powi(rng.i32(-20..20))),
            choice => argument(rng, ['I', 'S', 'W', 'M'][usize::from(choice) - 2], depth.saturating_sub(1)),
        },
    }
}

fn as_json(value: &Value) -> serde_json::Value {
    value.expose().unwrap().to_json()
}

/// A call whose arguments are the attributes of a resource, so that they can be anything.
struct Function(Config);

struct Arguments<'a>(&'a [Value]);

impl Facts for Arguments<'_> {
    fn attribute(&self, _: ResourceId, path: &[Step]) -> Option<Value> {
        Value::List(self.0.to_vec()).at(&path[1..])
    }

    fn exports(&self, _: UpstreamId) -> Option<&Fields> {
        None
    }
}

impl Function {
    fn new(name: &str, arity: usize) -> Function {
        let arguments: Vec<String> = (0..arity).map(|position| format!("q.redrive_policy[{position}]")).collect();
        Function(load(&format!("let q = awscc.sqs.Queue {{}}  exports {{ it = {name}({}) }}", arguments.join(", "))))
    }

    fn call(&self, arguments: &[Value]) -> Result<Value, Diagnostics> {
        self.0.exports[0].value.resolve(&Arguments(arguments))
    }
}

fn for_each_call(mut test: impl FnMut(&mut Rng, &str, &Function, Vec<Value>)) {
    for (name, letters) in FUNCTIONS {
        let function = Function::new(name, letters.len());
        for seed in 0..300 {
            let rng = &mut Rng::with_seed(seed);
            let arguments = letters.chars().map(|letter| argument(rng, letter, 2)).collect();
            test(rng, name, &function, arguments);
        }
    }
}

/// Changes one part of a value, or the whole.
fn with_one_part(rng: &mut Rng, value: &mut Value, change: &mut dyn FnMut(&mut Rng, &Value) -> Value) {
    let mut parts: Vec<&mut Value> = match value {
        Value::List(items) => items.iter_mut().collect(),
        Value::Map(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if parts.is_empty() || rng.u8(..3) == 0 {
        *value = change(rng, value);
    } else {
        let position = rng.usize(..parts.len());
        with_one_part(rng, parts[position], change);
    }
}

fn hidden(rng: &mut Rng, value: &Value) -> Value {
    let hole = Part::Hole(Reason::GeneratedName);
    let Value::String(text) = value else { return Value::Unknown(Unknown::from_parts(vec![hole])) };
    let start = text.floor_char_boundary(rng.usize(..=text.len()));
    let end = text.floor_char_boundary(rng.usize(start..=text.len()));
    let known = |text: &str| (!text.is_empty()).then(|| Part::Text(text.to_owned()));
    let parts = known(&text[..start]).into_iter().chain([hole]).chain(known(&text[end..]));
    Value::Unknown(Unknown::from_parts(parts.collect()))
}

/// Whether `late` is `early` with its one hole filled in.
fn fills(early: &Value, late: &Value) -> bool {
    match (early, late) {
        (Value::Unknown(unknown), _) if unknown.parts().len() == 1 => true,
        (Value::Unknown(_), Value::String(text)) => {
            let pattern = shown(early);
            let (start, end) = pattern.split_once("<GeneratedName>").unwrap();
            text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
        }
        (Value::List(a), Value::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| fills(a, b)),
        (Value::Map(a), Value::Map(b)) => a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| fills(a, b)),
        _ => early == late,
    }
}

/// With each secret left out.
fn public(value: &Value) -> String {
    match value {
        Value::Secret(_) => "(secret)".to_owned(),
        Value::List(items) => format!("{:?}", Vec::from_iter(items.iter().map(public))),
        Value::Map(fields) => format!("{:?}", Vec::from_iter(fields.iter().map(|(key, value)| (key, public(value))))),
        _ => shown(value),
    }
}

#[test]
fn any_arguments_give_a_value_or_an_error_with_its_place() {
    let extremes = [i64::MIN, -1, 33, 129, i64::MAX].map(Value::Int);
    for_each_call(|rng, name, function, mut arguments| {
        let position = rng.usize(..arguments.len());
        with_one_part(rng, &mut arguments[position], &mut |rng, value| match rng.u8(..4) {
            0 => rng.choice(&extremes).unwrap().clone(),
            1 => Value::secret(hidden(rng, value)),
            _ => argument(rng, 'V', 2),
        });
        match function.call(&arguments) {
            Ok(value) => assert_eq!(shown(&value), shown(&function.call(&arguments).unwrap())),
            Err(errors) => assert!(errors.0[0].span.is_some(), "for {name}{arguments:?}"),
        }
    });
}

#[test]
fn an_unknown_never_yields_a_wrong_known_value() {
    let mut compared = 0;
    for_each_call(|rng, name, function, mut arguments| {
        let Ok(late) = function.call(&arguments) else { return };
        let position = rng.usize(..arguments.len());
        with_one_part(rng, &mut arguments[position], &mut hidden);
        let early = function.call(&arguments).unwrap_or_else(|errors| panic!("for {name}{arguments:?}: {errors}"));
        assert!(fills(&early, &late), "for {name}{arguments:?}: {early:?} became {late:?}");
        compared += 1;
    });
    assert!(compared > 5000, "only {compared} calls gave a value");
}

/// Only `merge`, `slice` and `zip_map` may leave a secret part out, or keep it apart from the rest.
#[test]
fn a_secret_yields_a_secret() {
    for_each_call(|rng, name, function, arguments| {
        let (position, seed) = (rng.usize(..arguments.len()), rng.u64(..));
        let with = |change: fn(&Value) -> Value| {
            let mut arguments = arguments.clone();
            with_one_part(&mut Rng::with_seed(seed), &mut arguments[position], &mut |_, part| {
                Value::secret(change(part))
            });
            (matches!(arguments[position], Value::Secret(_)), function.call(&arguments))
        };
        let (is_whole, result) = with(Value::clone);
        assert_eq!(result.is_ok(), function.call(&arguments).is_ok(), "for {name}{arguments:?}");
        let Ok(result) = result else { return };
        if is_whole || !["merge", "slice", "zip_map"].contains(&name) {
            assert!(matches!(result, Value::Secret(_)), "for {name}{arguments:?}");
        }
        match with(|_| Value::String("hunter2 \u{1}[".to_owned())).1 {
            Ok(other) => assert_eq!(public(&other), public(&result), "for {name}{arguments:?}"),
            Err(errors) => assert!(!errors.to_string().contains("hunter2"), "{errors}"),
        }
    });
}

const PYTHON: &str = r#"
import base64, hashlib, ipaddress, json, sys
def network(cidr): return ipaddress.ip_network(cidr, strict=False)
def subnet(cidr, bits, number):
    block = network(cidr)
    return f"{block[number << block.max_prefixlen - block.prefixlen - bits]}/{block.prefixlen + bits}"
def encode(value): return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
functions = {
    "base64_encode": lambda text: base64.b64encode(text.encode()).decode(),
    "sha256": lambda text: hashlib.sha256(text.encode()).hexdigest(),
    "json_encode": encode, "json_decode": json.loads, "yaml_decode": json.loads,
    "cidr_host": lambda cidr, number: str(network(cidr)[number]), "cidr_subnet": subnet,
    "substr": lambda start, length, text: text[start:start + length], "sort": sorted,
}
calls = [call for call in json.loads(sys.stdin.buffer.read()) if call[0] in functions]
for name, arguments, ours in calls:
    theirs = functions[name](*arguments)
    assert encode(theirs) == encode(ours), (name, arguments, ours, theirs)
print(len(calls))
"#;

#[test]
fn the_encodings_agree_with_pythons() {
    let mut calls = Vec::new();
    for_each_call(|_, name, function, arguments| {
        if let Ok(result) = function.call(&arguments) {
            calls.push(json!([name, as_json(&Value::List(arguments)), as_json(&result)]));
        }
    });
    let mut python = Command::new("python3");
    let mut python = python.args(["-c", PYTHON]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    python.stdin.take().unwrap().write_all(json!(calls).to_string().as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8(output.stdout).unwrap().trim().parse::<usize>().unwrap() > 2400);
}
