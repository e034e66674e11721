//! Connection strings in libpq's `keyword=value` form.

use std::collections::BTreeMap;

use surety_types::{Error, Result, bail, error};

/// What `pg_basebackup -R` writes and that makes no difference to a connection without TLS or a password.
const IDLE_KEYWORDS: &[&str] = &[
    "connect_timeout",
    "dbname",
    "gssdelegation",
    "krbsrvname",
    "load_balance_hosts",
    "passfile",
    "password",
    "ssl_min_protocol_version",
    "sslcertmode",
    "sslcompression",
    "sslnegotiation",
    "sslsni",
];

/// Where a replication connection goes, and in whose name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conninfo {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub application: String,
}

impl Conninfo {
    /// `application` stands in if the text has no `application_name`.
    pub fn parse(text: &str, application: &str) -> Result<Conninfo> {
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return Err(Error::unsupported("a connection URI").with_hint("Write host=... port=... user=..."));
        }
        let mut pairs =
            split(text).ok_or_else(|| error!(SYNTAX_ERROR, "a connection string is not keyword=value ..."))?;
        let mut take = |keyword| pairs.remove(keyword).filter(|value| !value.is_empty());
        let host = take("hostaddr").or(take("host")).unwrap_or("localhost".into());
        let port = take("port").unwrap_or("5432".into());
        let Ok(port) = port.parse() else { bail!(INVALID_PARAMETER_VALUE, "invalid port number: \"{port}\"") };
        let user = take("user").unwrap_or("postgres".into());
        let application = take("application_name").unwrap_or(application.into());
        if host.contains([',', '/']) {
            return Err(Error::unsupported("a list of hosts, or a Unix socket, in a connection string"));
        }
        for (keyword, value) in pairs {
            match (keyword, value.as_str()) {
                ("sslmode" | "gssencmode" | "channel_binding", "disable" | "allow" | "prefer") => {}
                ("target_session_attrs", "any") => {}
                _ if IDLE_KEYWORDS.contains(&keyword) => {}
                _ => return Err(Error::unsupported(format_args!("this value of connection option \"{keyword}\""))),
            }
        }
        Ok(Conninfo { host, port, user, application })
    }
}

fn split(text: &str) -> Option<BTreeMap<&str, String>> {
    let (mut pairs, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let (keyword, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let (is_quoted, mut value) = (after.starts_with('\''), String::new());
        let mut chars = after[usize::from(is_quoted)..].chars();
        loop {
            match chars.next() {
                None if is_quoted => return None,
                None => break,
                Some('\'') if is_quoted => break,
                Some(c) if c.is_whitespace() && !is_quoted => break,
                Some('\\') => value.extend(chars.next()),
                Some(c) => value.push(c),
            }
        }
        pairs.insert(keyword.trim_end(), value);
        rest = chars.as_str().trim_start();
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_defaults_are_libpq_s() {
        let text = r"user = 'o\'hara two' passfile='/a b' sslmode=prefer port=7 application_name=''";
        let expected =
            Conninfo { host: "localhost".into(), port: 7, user: "o'hara two".into(), application: "a".into() };
        assert_eq!(Conninfo::parse(text, "a").unwrap(), expected);
    }

    #[test]
    fn a_demand_that_cannot_be_met_is_refused() {
        for (text, code) in
            [("sslmode=require", "0A000"), ("host=a,b", "0A000"), ("port=x", "22023"), ("user='", "42601")]
        {
            assert_eq!(Conninfo::parse(text, "").unwrap_err().state.code(), code, "{text}");
        }
    }
}
