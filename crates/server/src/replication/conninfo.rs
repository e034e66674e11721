//! Connection strings in libpq's `keyword=value` form.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use surety_types::{Error, Result, bail, error};

/// What `pg_basebackup -R` writes and that makes no difference here.
const IDLE_KEYWORDS: &[&str] =
    &["connect_timeout", "dbname", "gssdelegation", "krbsrvname", "load_balance_hosts", "sslcompression", "sslsni"];

/// The keywords that libpq takes from the environment, if the string lacks them.
const VARIABLES: [(&str, &str); 5] = [
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("channel_binding", "PGCHANNELBINDING"),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    Disable,
    Prefer,
    Require,
}

/// Where a replication connection goes, in whose name, and how safely. It has no `Debug`, for its password's sake.
#[derive(Clone)]
pub struct Conninfo {
    pub(super) host: String,
    /// Where the socket goes, if `host` is only the name that the certificate must have.
    pub(super) address: Option<String>,
    pub(super) port: u16,
    pub(super) user: String,
    /// For SQL, in place of replication.
    pub(super) database: Option<String>,
    pub(super) application: String,
    pub(super) ssl_mode: SslMode,
    pub(super) is_direct: bool,
    pub(super) oldest_tls: String,
    pub(super) channel_binding: Demand,
    /// Where relative paths start.
    pub(super) folder: PathBuf,
    password: Option<String>,
    password_file: Option<String>,
    root_file: Option<String>,
}

/// The first choice is the default.
fn choose<T: Copy>(keyword: &str, value: Option<String>, choices: &[(&str, T)]) -> Result<T> {
    let Some(value) = value else { return Ok(choices[0].1) };
    let found = choices.iter().find(|(name, _)| *name == value);
    found
        .map(|(_, choice)| *choice)
        .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "invalid {keyword} value: \"{value}\""))
}

impl Conninfo {
    /// `application` stands in if the text has no `application_name`.
    pub fn parse(text: &str, application: &str) -> Result<Conninfo> {
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return Err(Error::unsupported("a connection URI").with_hint("Write host=... port=... user=..."));
        }
        let pairs = split(text).filter(|pairs| !pairs.keys().any(|keyword| keyword.contains(char::is_whitespace)));
        let pairs = pairs.ok_or_else(|| error!(SYNTAX_ERROR, "a connection string is not keyword=value ..."))?;
        Conninfo::from_pairs(pairs, application)
    }

    pub fn from_pairs(mut pairs: BTreeMap<&str, String>, application: &str) -> Result<Conninfo> {
        for (keyword, variable) in VARIABLES {
            if let Ok(value) = env::var(variable) {
                pairs.entry(keyword).or_insert(value);
            }
        }
        let mut take = |keyword| pairs.remove(keyword).filter(|value| !value.is_empty());
        let (address, port, root_file) = (take("hostaddr"), take("port").unwrap_or("5432".into()), take("sslrootcert"));
        let Ok(port) = port.parse() else { bail!(INVALID_PARAMETER_VALUE, "invalid port number: \"{port}\"") };
        let trusts_system = root_file.as_deref() == Some("system");
        let modes = [
            ("prefer", SslMode::Prefer),
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let demands = [("prefer", Demand::Prefer), ("disable", Demand::Disable), ("require", Demand::Require)];
        let conninfo = Conninfo {
            host: take("host").or(address.clone()).unwrap_or("localhost".into()),
            address,
            port,
            user: take("user").unwrap_or("postgres".into()),
            database: None,
            application: take("application_name").unwrap_or(application.into()),
            // Anybody can get a certificate from one of the system's authorities, so there the name must be checked.
            ssl_mode: choose("sslmode", take("sslmode"), &modes[if trusts_system { 5 } else { 0 }..])?,
            is_direct: choose("sslnegotiation", take("sslnegotiation"), &[("postgres", false), ("direct", true)])?,
            oldest_tls: take("ssl_min_protocol_version").unwrap_or_default(),
            channel_binding: choose("channel_binding", take("channel_binding"), &demands)?,
            folder: PathBuf::new(),
            password: take("password"),
            password_file: take("passfile"),
            root_file,
        };
        if conninfo.host.contains([',', '/']) {
            return Err(Error::unsupported("a list of hosts, or a Unix socket, in a connection string"));
        }
        if conninfo.is_direct && conninfo.ssl_mode < SslMode::Require {
            bail!(INVALID_PARAMETER_VALUE, "sslnegotiation=direct needs sslmode=require or stronger");
        }
        for (keyword, value) in pairs {
            match (keyword, value.as_str()) {
                ("gssencmode" | "sslcertmode", "disable" | "allow" | "prefer") | ("target_session_attrs", "any") => {}
                _ if IDLE_KEYWORDS.contains(&keyword) => {}
                _ => return Err(Error::unsupported(format_args!("this value of connection option \"{keyword}\""))),
            }
        }
        Ok(conninfo)
    }

    /// The same server, for an ordinary connection.
    pub fn to_database(&self, name: &str) -> Conninfo {
        Conninfo { database: Some(name.to_owned()), ..self.clone() }
    }

    /// The certificates to check the server's against. As in libpq, they are used whenever the file exists.
    pub(super) fn root_file(&self) -> Option<PathBuf> {
        let path = match self.root_file.as_deref() {
            Some("system") => return Some("system".into()),
            Some(path) => self.folder.join(path),
            None => env::home_dir().unwrap_or_default().join(".postgresql/root.crt"),
        };
        (self.ssl_mode >= SslMode::VerifyCa || path.exists()).then_some(path)
    }

    /// From the string, or from the first line of the password file that matches.
    pub(super) fn password(&self) -> Option<String> {
        self.password.clone().or_else(|| {
            let path = self.password_file.as_ref().map(|path| self.folder.join(path));
            let path = path.or_else(|| Some(env::home_dir()?.join(".pgpass")))?;
            if path.metadata().ok()?.mode() & 0o077 != 0 {
                tracing::warn!("password file {path:?} is passed over, since it has group or world access");
                return None;
            }
            let wanted =
                [&self.host, &self.port.to_string(), self.database.as_deref().unwrap_or("replication"), &self.user];
            std::fs::read_to_string(path).ok()?.trim_start_matches('\u{feff}').lines().find_map(|line| {
                let mut fields = password_fields(line).into_iter();
                let fits = wanted.iter().all(|own| fields.next().is_some_and(|field| field == "*" || field == *own));
                fields.next().filter(|_| fits)
            })
        })
    }
}

/// Splits `host:port:database:user:password`, in which a backslash escapes.
fn password_fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut chars) = (Vec::new(), String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(chars.next()),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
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
        let Conninfo { host, port, user, application, .. } = Conninfo::parse(text, "a").unwrap();
        assert_eq!((&*host, port, &*user, &*application), ("localhost", 7, "o'hara two", "a"));
    }

    #[test]
    fn a_demand_that_cannot_be_met_is_refused() {
        for (text, code) in [
            ("sslcert=a", "0A000"),
            ("sslmode=sure", "22023"),
            ("host=a,b", "0A000"),
            ("port=x", "22023"),
            ("user='", "42601"),
        ] {
            assert_eq!(Conninfo::parse(text, "").err().unwrap().state.code(), code, "{text}");
        }
    }
}
