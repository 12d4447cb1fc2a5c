//! Translates the identifiers in Carina's `aws` rows to Cloud Control's.
//!
//! Cloud Control answers "not found" to an identifier of the wrong form, and that would plan the
//! resource's creation. So whatever is not recognised here is an error.

use super::Translation;
use super::table::IdentifierForm;
use crate::{Attributes, Data};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "the identifier `{identifier}` cannot be translated for Cloud Control, which needs {needed}. \
     Forget the resource with a `removed` block, then import it under that identifier"
)]
pub struct IdentifierError {
    identifier: String,
    needed: String,
}

impl Translation {
    /// Takes Carina's form or Cloud Control's. `known` is what state holds for the resource.
    pub fn cloud_identifier(&self, identifier: &str, known: &Attributes) -> Result<String, IdentifierError> {
        let parts: Vec<&str> = identifier.split('|').collect();
        let attribute = |name: &str| known.get(name).and_then(Data::as_str);
        let part = |prefix: &str| parts.iter().copied().find(|part| part.starts_with(prefix) && !part.contains(','));
        let (translated, needed) = match self.row.identifier {
            IdentifierForm::Name => {
                ((parts.len() == 1 && !identifier.is_empty()).then(|| identifier.to_owned()), "a name".to_owned())
            }
            IdentifierForm::Prefixed(prefix) => {
                let recorded = || {
                    self.base
                        .identifier_of(&self.to_base(known))
                        .filter(|id| id.starts_with(prefix) && !identifier.contains(','))
                };
                (part(prefix).map(str::to_owned).or_else(recorded), format!("one that starts with `{prefix}`"))
            }
            IdentifierForm::ElasticIp => {
                let address = parts.iter().copied().find(|part| part.parse::<std::net::Ipv4Addr>().is_ok());
                let both = address.or(attribute("public_ip")).zip(part("eipalloc-"));
                (
                    both.map(|(address, allocation)| format!("{address}|{allocation}")),
                    "ADDRESS|ALLOCATION_ID".to_owned(),
                )
            }
            IdentifierForm::Route => {
                let recorded = ["destination_cidr_block", "destination_ipv6_cidr_block", "destination_prefix_list_id"]
                    .into_iter()
                    .find_map(attribute);
                let both = part("rtb-").filter(|table| !table.contains('_')).zip(parts.get(1).copied().or(recorded));
                (
                    both.map(|(table, destination)| format!("{table}|{destination}")),
                    "ROUTE_TABLE_ID|DESTINATION".to_owned(),
                )
            }
            IdentifierForm::GatewayAttachment => {
                let is = |kind: &str, prefix: &str, name: &str| {
                    parts[0] == kind || part(prefix).or(attribute(name)).is_some()
                };
                let kinds = [("IGW", "igw-", "internet_gateway_id"), ("VGW", "vgw-", "vpn_gateway_id")];
                let both = kinds
                    .into_iter()
                    .find(|(kind, prefix, name)| is(kind, prefix, name))
                    .zip(part("vpc-").or(attribute("vpc_id")));
                (both.map(|((kind, ..), vpc)| format!("{kind}|{vpc}")), "IGW|VPC_ID or VGW|VPC_ID".to_owned())
            }
            IdentifierForm::RecordSet => {
                (record_set(&parts, attribute("set_identifier")), "NAME|ZONE_ID|TYPE|SET_IDENTIFIER".to_owned())
            }
        };
        translated.ok_or_else(|| IdentifierError { identifier: identifier.to_owned(), needed })
    }
}

fn record_set(parts: &[&str], set_identifier: Option<&str>) -> Option<String> {
    let zone = |part: &str| {
        let id = part.trim_start_matches("/hostedzone/");
        (id.starts_with('Z') && id.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())).then(|| id.to_owned())
    };
    match *parts {
        [first, name, record_type] if zone(first).is_some() => Some(format!(
            "{}|{}|{record_type}|{}",
            name.trim_end_matches('.'),
            zone(first)?,
            set_identifier.unwrap_or_default()
        )),
        [_, second, _] => zone(second).map(|_| parts.join("|")),
        // Only Cloud Control's has four parts.
        [_, _, _, _] => Some(parts.join("|")),
        _ => None,
    }
}
