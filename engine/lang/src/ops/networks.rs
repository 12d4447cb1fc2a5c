//! The built-in functions of CIDR blocks, in IPv4 and IPv6.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use carina_schema::StringKind;

use super::call::{Call, Called, waits};
use crate::Diagnostic;
use crate::term::Kind;
use crate::ty::Ty;

struct Block {
    /// The first address.
    network: u128,
    prefix: u32,
    /// The bits of an address: 32 or 128.
    width: u32,
}

impl Block {
    fn parse(cidr: &str) -> Option<Block> {
        let (address, prefix) = cidr.split_once('/')?;
        let (address, width) = match address.parse().ok()? {
            IpAddr::V4(address) => (u32::from(address).into(), Ipv4Addr::BITS),
            IpAddr::V6(address) => (u128::from(address), Ipv6Addr::BITS),
        };
        let prefix = prefix.parse().ok().filter(|prefix| *prefix <= width)?;
        Some(Block { network: address & !largest(width - prefix), prefix, width })
    }

    fn address(&self, offset: u128) -> IpAddr {
        let bits = self.network | offset;
        if self.width == Ipv4Addr::BITS { Ipv4Addr::from(bits as u32).into() } else { Ipv6Addr::from(bits).into() }
    }
}

/// The largest number of so many bits.
fn largest(bits: u32) -> u128 {
    u128::MAX.unbounded_shr(u128::BITS - bits)
}

fn block(call: &Call) -> Result<Option<Block>, Diagnostic> {
    let malformed = || call.refusal(0, "takes a CIDR block such as 10.0.0.0/16 or 2001:db8::/56");
    call.text(0)?.map(|cidr| Block::parse(cidr).ok_or_else(malformed)).transpose()
}

pub(super) fn subnet(call: &Call) -> Called {
    let (Some(block), Some(bits), Some(number)) = (block(call)?, call.int(1)?, call.int(2)?) else {
        return waits(Ty::String(kind_of_block(call)));
    };
    let spare = block.width - block.prefix;
    let Some(bits) = u32::try_from(bits).ok().filter(|bits| *bits <= spare) else {
        return Err(call.refusal(1, "cannot add this many bits: a prefix has from 0 to 32, or to 128 in IPv6"));
    };
    let Some(number) = u128::try_from(number).ok().filter(|number| *number <= largest(bits)) else {
        let error = call.refusal(2, "has no subnet of this number");
        return Err(error.help("subnets count from 0, and each added bit doubles how many there are"));
    };
    let address = block.address(number.unbounded_shl(spare - bits));
    call.done(Kind::String(format!("{address}/{}", block.prefix + bits).into()))
}

/// A subnet is of its block's family.
fn kind_of_block(call: &Call) -> Option<StringKind> {
    let cidr = call.arguments[0].exposed();
    match (cidr.text(), Ty::of_term(cidr)) {
        (Some(text), _) => StringKind::by_name(if text.contains(':') { "Ipv6Cidr" } else { "Ipv4Cidr" }),
        (None, Ty::String(Some(kind))) if kind.name().ends_with("Cidr") => Some(kind),
        _ => None,
    }
}

pub(super) fn host(call: &Call) -> Called {
    let (Some(block), Some(number)) = (block(call)?, call.int(1)?) else { return waits(Ty::STRING) };
    let last = largest(block.width - block.prefix);
    let offset = match u128::try_from(number) {
        Ok(offset) => Some(offset).filter(|offset| *offset <= last),
        Err(_) => last.checked_sub(u128::from(number.unsigned_abs()) - 1),
    };
    let offset = offset.ok_or_else(|| {
        call.refusal(1, "has no address of this number").help("0 is the block's first address, and -1 is its last")
    })?;
    call.done(Kind::String(block.address(offset).to_string().into()))
}
