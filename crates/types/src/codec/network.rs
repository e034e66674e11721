//! `inet` and `cidr`.
//!
//! A value is held, and stored, as bytes that compare as addresses do: the family (4 or 6), the network's address, the
//! length of its prefix, and the whole address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::invalid_syntax;
use crate::{Kind, Result, Type, Value, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Network {
    /// 32 or 128.
    pub width: u8,
    pub prefix: u8,
    pub address: u128,
}

impl Network {
    pub fn from_octets(octets: &[u8], prefix: u8) -> Option<Network> {
        let width = matches!(octets.len(), 4 | 16).then(|| 8 * octets.len() as u8).filter(|&width| prefix <= width)?;
        Some(Network { width, prefix, address: octets.iter().fold(0, |sum, &octet| sum << 8 | u128::from(octet)) })
    }

    pub fn decode(bytes: &[u8]) -> Option<Network> {
        let (&prefix, octets) = bytes[bytes.len() / 2..].split_first()?;
        Network::from_octets(octets, prefix)
    }

    #[track_caller]
    pub fn of(value: &Value) -> Network {
        Network::decode(value.bytes()).expect("the value is an address")
    }

    pub fn family(self) -> u8 {
        if self.width == 32 { 4 } else { 6 }
    }

    pub fn octets(self) -> Vec<u8> {
        self.address.to_be_bytes()[16 - usize::from(self.width / 8)..].into()
    }

    /// The bits that an address of this family has.
    pub fn all_ones(self) -> u128 {
        u128::MAX >> (128 - self.width)
    }

    pub fn host_mask(self) -> u128 {
        self.all_ones().checked_shr(self.prefix.into()).unwrap_or(0)
    }

    /// Without the host's bits.
    pub fn masked(self) -> Network {
        Network { address: self.address & !self.host_mask(), ..self }
    }

    /// The address alone.
    pub fn host(self) -> String {
        match self.address {
            address if self.width == 32 => Ipv4Addr::from(address as u32).to_string(),
            address @ 0x1_0000..=0xFFFF_FFFF => format!("::{}", Ipv4Addr::from(address as u32)),
            address => Ipv6Addr::from(address).to_string(),
        }
    }

    pub fn with_prefix_shown(self) -> String {
        format!("{}/{}", self.host(), self.prefix)
    }

    pub fn to_text(self, kind: Kind) -> String {
        if kind == Kind::Inet && self.prefix == self.width { self.host() } else { self.with_prefix_shown() }
    }

    pub fn parse(text: &str, ty: Type) -> Result<Network> {
        let is_cidr = ty.kind() == Kind::Cidr;
        let network = read(text, is_cidr).ok_or_else(|| invalid_syntax(ty, text))?;
        if is_cidr && network != network.masked() {
            return Err(error!(INVALID_TEXT_REPRESENTATION, "invalid cidr value: \"{text}\"")
                .with_detail("Value has bits set to right of mask."));
        }
        Ok(network)
    }
}

impl From<Network> for Value {
    fn from(network: Network) -> Value {
        [vec![network.family()], network.masked().octets(), vec![network.prefix], network.octets()].concat().into()
    }
}

fn small_number(digits: &str) -> Option<u8> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

/// An IPv4 address may leave out the octets that its prefix does not reach.
fn read(text: &str, is_cidr: bool) -> Option<Network> {
    let (address, prefix) = match text.split_once('/') {
        Some((address, prefix)) => (address, Some(small_number(prefix)?)),
        None => (text, None),
    };
    if address.contains(':') {
        return Network::from_octets(&address.parse::<Ipv6Addr>().ok()?.octets(), prefix.unwrap_or(128));
    }
    let mut octets = address.splitn(4, '.').map(small_number).collect::<Option<Vec<u8>>>()?;
    let written = 8 * octets.len() as u8;
    let prefix = match (prefix, octets[0]) {
        (Some(prefix), _) if is_cidr || prefix / 8 <= written / 8 => prefix,
        (None, _) if written == 32 => 32,
        // The classes of networks, from before there were prefixes.
        (None, 224) if is_cidr && written == 8 => 4,
        (None, first) if is_cidr => written.max([8, 16, 24, 8, 32][first.leading_ones().min(4) as usize]),
        _ => return None,
    };
    octets.resize(4, 0);
    Network::from_octets(&octets, prefix)
}

/// An `inet`.
impl From<IpAddr> for Value {
    fn from(address: IpAddr) -> Value {
        match address {
            IpAddr::V4(address) => Network { width: 32, prefix: 32, address: address.to_bits().into() },
            IpAddr::V6(address) => Network { width: 128, prefix: 128, address: address.to_bits() },
        }
        .into()
    }
}
