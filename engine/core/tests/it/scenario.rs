//! Random configurations and random edits to them, with an account of what the cloud must then hold
//! that owes nothing to the engine.

use std::collections::BTreeMap;
use std::fmt::Write;

use carina_schema::{Attributes, Data};
use fastrand::Rng;

use crate::model::Cloud;

#[derive(Clone, Default)]
pub struct Scenario {
    items: Vec<Item>,
    slots_used: u8,
}

#[derive(Clone)]
struct Item {
    /// Its identity through every edit. The cloud has it as a tag.
    slot: u8,
    kind: Kind,
    /// The slot that it refers to, which is always a lower one.
    uses: Option<u8>,
    /// Goes into an attribute that cannot change in place.
    fixed: u8,
    /// Goes into attributes that can.
    loose: u8,
    is_anonymous: bool,
    /// Goes into its binding.
    renames: u8,
    /// The binding that a `moved` block takes it from.
    moved_from: Option<String>,
    create_before_destroy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Vpc,
    Subnet,
    SecurityGroup,
    /// Named from a prefix.
    LogGroup,
    /// Keeps its name when it is replaced.
    Role,
    /// Has a write-only attribute, and holds another resource's ID as plain text.
    Parameter,
}

const KINDS: [Kind; 6] = [Kind::Vpc, Kind::Subnet, Kind::SecurityGroup, Kind::LogGroup, Kind::Role, Kind::Parameter];
const RETENTIONS: [i64; 3] = [7, 14, 30];

impl Kind {
    fn path(self) -> &'static str {
        match self {
            Kind::Vpc => "ec2.Vpc",
            Kind::Subnet => "ec2.Subnet",
            Kind::SecurityGroup => "ec2.SecurityGroup",
            Kind::LogGroup => "logs.LogGroup",
            Kind::Role => "iam.Role",
            Kind::Parameter => "ssm.Parameter",
        }
    }

    /// What others refer to.
    fn output(self) -> &'static str {
        match self {
            Kind::Vpc => "vpc_id",
            Kind::Subnet => "subnet_id",
            Kind::SecurityGroup => "group_id",
            Kind::LogGroup | Kind::Role => "arn",
            Kind::Parameter => "name",
        }
    }

    fn lives_in_a_vpc(self) -> bool {
        matches!(self, Kind::Subnet | Kind::SecurityGroup)
    }
}

impl Scenario {
    pub fn random(rng: &mut Rng) -> Scenario {
        let mut scenario = Scenario::default();
        (0..rng.u8(..7)).for_each(|_| scenario.add(rng));
        scenario
    }

    pub fn edited(&self, rng: &mut Rng) -> Scenario {
        let mut next = self.clone();
        for _ in 0..rng.u8(1..5) {
            match rng.choice(0..next.items.len()) {
                Some(index) if rng.u8(..5) > 0 => next.edit(index, rng),
                _ => next.add(rng),
            }
        }
        rng.shuffle(&mut next.items);
        next
    }

    fn add(&mut self, rng: &mut Rng) {
        let slot = self.slots_used;
        self.slots_used += 1;
        let kind = rng.choice(KINDS).unwrap();
        let uses = self.pick_target(kind, slot, rng);
        self.items.push(Item {
            slot,
            kind: if kind.lives_in_a_vpc() && uses.is_none() { Kind::Vpc } else { kind },
            uses,
            fixed: 0,
            loose: rng.u8(..6),
            is_anonymous: rng.u8(..4) == 0,
            renames: 0,
            moved_from: None,
            create_before_destroy: rng.u8(..4) == 0,
        });
    }

    fn pick_target(&self, kind: Kind, slot: u8, rng: &mut Rng) -> Option<u8> {
        let fits = |other: &&Item| match kind {
            Kind::Subnet | Kind::SecurityGroup => other.kind == Kind::Vpc,
            Kind::Role | Kind::Parameter => true,
            Kind::Vpc | Kind::LogGroup => false,
        };
        let earlier = self.items.iter().filter(|other| other.slot < slot && !other.is_anonymous);
        rng.choice(earlier.filter(fits).map(|other| other.slot).collect::<Vec<_>>())
    }

    fn edit(&mut self, index: usize, rng: &mut Rng) {
        let Item { slot, kind, .. } = self.items[index];
        let target = self.pick_target(kind, slot, rng);
        let is_used = self.items.iter().any(|other| other.uses == Some(slot));
        let item = &mut self.items[index];
        match rng.u8(..9) {
            0 | 1 => item.loose += 1,
            2 | 3 => item.fixed += 1,
            4 => item.uses = target.or(item.uses),
            5 => item.create_before_destroy ^= true,
            6 if !is_used && item.moved_from.is_none() => item.is_anonymous ^= true,
            7 if !item.is_anonymous && item.moved_from.is_none() => {
                item.moved_from = Some(item.binding());
                item.renames += 1;
            }
            _ => self.remove(slot),
        }
    }

    fn remove(&mut self, slot: u8) {
        self.items.retain(|item| item.slot != slot && !(item.uses == Some(slot) && item.kind.lives_in_a_vpc()));
        let slots: Vec<u8> = self.items.iter().map(|item| item.slot).collect();
        self.items.iter_mut().for_each(|item| item.uses = item.uses.filter(|used| slots.contains(used)));
    }

    pub fn source(&self) -> String {
        let mut text = String::new();
        for item in &self.items {
            let used = self.used_by(item).map(|used| format!("{}.{}", used.binding(), used.kind.output()));
            let (ty, binding) = (format!("awscc.{}", item.kind.path()), item.binding());
            let start = if item.is_anonymous { String::new() } else { format!("let {binding} = ") };
            writeln!(text, "{start}{ty} {{").unwrap();
            for (name, value) in item.attributes(used.as_deref().map(|used| format!("${{{used}}}")).as_deref()) {
                writeln!(text, "  {name} = {}", literal(&value)).unwrap();
            }
            writeln!(text, "{}", item.unchecked_lines()).unwrap();
            writeln!(text, "  directives {{ create_before_destroy = {} }}\n}}", item.create_before_destroy).unwrap();
            if let Some(from) = &item.moved_from {
                writeln!(text, "moved {{ from = {ty} '{from}'  to = {ty} '{binding}' }}").unwrap();
            }
        }
        text
    }

    /// Fails unless the cloud has each declared resource once, as declared, and nothing else.
    pub fn check(&self, cloud: &Cloud) -> Result<(), String> {
        let mut by_slot: BTreeMap<String, &Attributes> = BTreeMap::new();
        for (key, held) in &cloud.objects {
            let slot = held.get("tags").and_then(|tags| tags.as_map()?.get("Slot")?.scalar_text());
            if by_slot.insert(slot.ok_or(format!("{key:?} has lost its tags"))?, held).is_some() {
                return Err(format!("{key:?} exists twice"));
            }
        }
        if by_slot.len() != self.items.len() {
            return Err(format!("the cloud has the slots {:?}, and {} are declared", by_slot.keys(), self.items.len()));
        }
        let held = |item: &Item| by_slot.get(&item.slot.to_string()).ok_or(format!("slot {} is missing", item.slot));
        for item in &self.items {
            let used = self.used_by(item).map(|used| held(used).map(|held| &held[used.kind.output()])).transpose()?;
            let (expected, held) = (item.attributes(used.and_then(Data::as_str)), held(item)?);
            for name in expected.keys().map(String::as_str).chain(["description", "retention_in_days"]) {
                // An empty description is AWS's way to have none.
                let held = held.get(name).filter(|value| value.as_str() != Some(""));
                let (expected, held) = (expected.get(name).map(unordered), held.map(unordered));
                if expected != held {
                    return Err(format!("slot {} has {name} = {held:?}, not {expected:?}", item.slot));
                }
            }
        }
        Ok(())
    }

    fn used_by(&self, item: &Item) -> Option<&Item> {
        self.items.iter().find(|other| Some(other.slot) == item.uses)
    }
}

impl Item {
    fn binding(&self) -> String {
        format!("r{}_{}", self.slot, self.renames)
    }

    /// `used` is the value of what it refers to.
    fn attributes(&self, used: Option<&str>) -> Attributes {
        let Item { slot, fixed, loose, .. } = *self;
        let mut tags = serde_json::json!({ "Slot": slot.to_string() });
        if loose % 2 == 0 {
            tags["Round"] = loose.to_string().into();
        }
        let rule = |port: u8| serde_json::json!({ "from_port": port, "to_port": port, "cidr_ip": "10.0.0.0/8", "ip_protocol": "tcp" });
        let mut attributes = match self.kind {
            Kind::Vpc => serde_json::json!({ "cidr_block": format!("10.{}.0.0/16", slot * 8 + fixed) }),
            Kind::Subnet => serde_json::json!({ "vpc_id": used, "cidr_block": format!("10.{slot}.{fixed}.0/24") }),
            Kind::SecurityGroup => serde_json::json!({
                "vpc_id": used,
                "group_description": format!("group {slot} take {fixed}"),
                "security_group_ingress": (0..=loose % 3).map(|offset| rule(20 + loose + offset)).collect::<Vec<_>>(),
            }),
            Kind::LogGroup => serde_json::json!({ "retention_in_days": RETENTIONS.get(usize::from(loose % 4)) }),
            Kind::Role => serde_json::json!({ "path": format!("/take{fixed}/"), "description": used }),
            Kind::Parameter => serde_json::json!({
                "name": format!("/slot{slot}/take{fixed}"),
                "value": format!("uses {}", used.unwrap_or("nothing")),
                "description": format!("round {}", loose / 2),
            }),
        };
        attributes["tags"] = tags;
        Data::from_json(&attributes).unwrap().as_map().unwrap().clone()
    }

    /// Names that may get a random ending, and what the types require.
    fn unchecked_lines(&self) -> String {
        match self.kind {
            Kind::LogGroup => format!("  log_group_name_prefix = 'slot{}-take{}-'", self.slot, self.fixed),
            Kind::Role => format!(
                "  role_name = 'slot{}'\n  assume_role_policy_document = {{ statement {{ effect = allow  \
                 action = 'sts:AssumeRole'  principal = {{ service = 'ec2.amazonaws.com' }} }} }}",
                self.slot
            ),
            Kind::Parameter => "  type = string".to_owned(),
            Kind::Vpc | Kind::Subnet | Kind::SecurityGroup => String::new(),
        }
    }
}

pub fn literal(data: &Data) -> String {
    match data {
        Data::List(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Data::Map(fields) => {
            let entries: Vec<String> =
                fields.iter().map(|(key, field)| format!("{key} = {}", literal(field))).collect();
            format!("{{ {} }}", entries.join("  "))
        }
        scalar => scalar.to_json().to_string(),
    }
}

fn unordered(data: &Data) -> Vec<String> {
    let mut items: Vec<String> = data.as_list().unwrap_or(std::slice::from_ref(data)).iter().map(literal).collect();
    items.sort();
    items
}
