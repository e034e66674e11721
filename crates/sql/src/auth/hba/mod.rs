//! `pg_hba.conf`: which clients may connect, and how each must authenticate. The first rule that matches decides.

mod parse;

use std::net::{IpAddr, ToSocketAddrs};

use ipnet::IpNet;
use surety_os::{Disk, task};
use surety_types::{Result, bail, error};

pub(crate) use parse::{Line, lines};

use crate::settings::{self, Settings};

pub const FILE: &str = "pg_hba.conf";

/// What a data folder that has no such file is given.
const DEFAULT_RULES: &str = "\
# Who may connect, and how. The first line that matches decides. After a change, send the server SIGHUP or call
# pg_reload_conf(). To ask local clients for a password too, remove the lines that say trust.
#
# TYPE  DATABASE     USER  ADDRESS       METHOD
host    all          all   127.0.0.1/32  trust
host    all          all   ::1/128       trust
host    replication  all   127.0.0.1/32  trust
host    replication  all   ::1/128       trust
host    all          all   all           scram-sha-256
host    replication  all   all           scram-sha-256
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Trust,
    Reject,
    /// Also what `md5` means, since every password is stored for SCRAM.
    Scram,
    /// The client sends the password itself.
    Password,
}

/// One entry of a list. Only without quotes can it be a keyword.
#[derive(Debug)]
pub(crate) struct Word {
    pub text: String,
    is_quoted: bool,
}

impl Word {
    fn keyword(&self) -> &str {
        if self.is_quoted { "" } else { &self.text }
    }
}

#[derive(Debug)]
pub(crate) enum Hosts {
    /// Clients of a Unix socket, of which Surety has none.
    Local,
    All,
    SameHost,
    SameNet,
    Network(IpNet),
    Named(String),
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub kind: String,
    pub databases: Vec<Word>,
    pub users: Vec<Word>,
    pub hosts: Hosts,
    pub method_name: String,
    method: Method,
}

/// A client that asks to connect.
pub struct Applicant<'a> {
    pub user: &'a str,
    pub database: &'a str,
    pub is_replication: bool,
    pub address: IpAddr,
    pub is_encrypted: bool,
    /// Whether the user is the role of this name, or a member of it.
    pub belongs_to: &'a dyn Fn(&str) -> bool,
}

impl Hosts {
    /// A lookup that fails is an error, so that a rule which rejects is never passed over by accident.
    fn contain(&self, address: IpAddr) -> std::io::Result<bool> {
        let own = |is_near: &dyn Fn(IpAddr, u8) -> bool| {
            Ok(task::offload(if_addrs::get_if_addrs)?.iter().any(|interface| match &interface.addr {
                if_addrs::IfAddr::V4(own) => is_near(own.ip.into(), own.prefixlen),
                if_addrs::IfAddr::V6(own) => is_near(own.ip.into(), own.prefixlen),
            }))
        };
        match self {
            Hosts::Local => Ok(false),
            Hosts::All => Ok(true),
            Hosts::SameHost => own(&|own, _| own == address),
            Hosts::SameNet => own(&|own, prefix| IpNet::new(own, prefix).is_ok_and(|net| net.contains(&address))),
            Hosts::Network(network) => Ok(network.contains(&address)),
            Hosts::Named(name) => {
                Ok(task::offload(|| (name.as_str(), 0).to_socket_addrs())?.any(|found| found.ip() == address))
            }
        }
    }
}

impl Rule {
    /// All but the address.
    fn concerns(&self, client: &Applicant) -> bool {
        let is_kind = match self.kind.as_str() {
            "hostssl" => client.is_encrypted,
            "hostnossl" => !client.is_encrypted,
            other => other != "hostgssenc",
        };
        let is_database = |word: &Word| match word.keyword() {
            keyword if client.is_replication => keyword == "replication",
            "replication" => false,
            "all" => true,
            "sameuser" => client.database == client.user,
            "samerole" | "samegroup" => (client.belongs_to)(client.database),
            _ => word.text == client.database,
        };
        let is_user = |word: &Word| match word.keyword().strip_prefix('+') {
            Some(group) => (client.belongs_to)(group),
            None => word.keyword() == "all" || word.text == client.user,
        };
        is_kind && self.databases.iter().any(is_database) && self.users.iter().any(is_user)
    }
}

/// The rules in force, each with the number of its line.
pub struct Rules(Vec<(usize, Rule)>);

/// The file that the settings name. A relative path starts in the data folder.
pub(crate) fn path(settings: &Settings) -> String {
    settings.text("hba_file").unwrap_or(FILE.into())
}

/// Only names, addresses and keywords matter, so a comment may be in any encoding.
pub(crate) fn read(disk: &dyn Disk, path: &str) -> Result<String> {
    let bytes = disk.read(path).map_err(|cause| error!(CONFIG_FILE_ERROR, "could not read \"{path}\": {cause}"))?;
    if bytes.contains(&0) {
        bail!(CONFIG_FILE_ERROR, "\"{path}\" holds NUL bytes: save it as UTF-8");
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Gives the data folder the default rules, unless it has some or the settings name another file.
pub fn create_if_missing(disk: &dyn Disk, settings: &Settings) -> Result<()> {
    let is_missing = || disk.read(FILE).is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound);
    if settings.show("hba_file").is_some_and(|path| path == FILE) && is_missing() {
        settings::replace_file(disk, FILE, DEFAULT_RULES)?;
    }
    Ok(())
}

impl Rules {
    /// One bad line fails the whole file: to skip it could let in a client that it was meant to keep out.
    pub fn load(disk: &dyn Disk, settings: &Settings) -> Result<Rules> {
        let path = path(settings);
        let rule = |Line { number, rule }| match rule {
            Ok(rule) => Ok((number, rule)),
            Err(fault) => bail!(CONFIG_FILE_ERROR, "line {number} of \"{path}\": {fault}"),
        };
        let rules = lines(&read(disk, &path)?).into_iter().map(rule).collect::<Result<Vec<_>>>()?;
        if rules.is_empty() {
            bail!(CONFIG_FILE_ERROR, "configuration file \"{path}\" contains no entries");
        }
        Ok(Rules(rules))
    }

    /// How the client must authenticate, and the line that says so; or its refusal. It may park the task.
    pub fn admit(&self, client: &Applicant) -> Result<(Method, usize)> {
        let mut verdict = "no pg_hba.conf entry for ";
        for (line, rule) in self.0.iter().filter(|(_, rule)| rule.concerns(client)) {
            let is_match = rule.hosts.contain(client.address).map_err(|cause| {
                error!(INVALID_AUTHORIZATION_SPECIFICATION, "could not check line {line} of pg_hba.conf: {cause}")
            })?;
            match rule.method {
                _ if !is_match => continue,
                Method::Reject if client.is_replication => verdict = "pg_hba.conf rejects ",
                Method::Reject => verdict = "pg_hba.conf rejects connection for ",
                method => return Ok((method, *line)),
            }
            break;
        }
        let Applicant { user, database, address, .. } = client;
        let who = match client.is_replication {
            true if verdict.starts_with("no") => {
                format!("replication connection from host \"{address}\", user \"{user}\"")
            }
            true => format!("replication connection for host \"{address}\", user \"{user}\""),
            false => format!("host \"{address}\", user \"{user}\", database \"{database}\""),
        };
        let encryption = if client.is_encrypted { "SSL encryption" } else { "no encryption" };
        bail!(INVALID_AUTHORIZATION_SPECIFICATION, "{verdict}{who}, {encryption}")
    }
}
