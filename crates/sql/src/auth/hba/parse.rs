//! The text of `pg_hba.conf`: fields apart by blanks, lists by commas, `"` quotes, `#` comments, `\` to continue a line.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Hosts, Method, Rule, Word};

const KINDS: [&str; 6] = ["local", "host", "hostssl", "hostnossl", "hostgssenc", "hostnogssenc"];
/// PostgreSQL's other methods.
const ABSENT_METHODS: [&str; 10] = ["peer", "ident", "gss", "sspi", "ldap", "radius", "cert", "pam", "bsd", "oauth"];

/// A line that is not blank, as a rule or as what is wrong with it.
pub(crate) struct Line {
    pub number: usize,
    pub rule: Result<Rule, String>,
}

pub(crate) fn lines(text: &str) -> Vec<Line> {
    let (mut lines, mut numbered) = (Vec::new(), (1..).zip(text.trim_start_matches('\u{feff}').lines()));
    while let Some((number, first)) = numbered.next() {
        let (mut whole, mut last) = (String::new(), first);
        while let Some(start) = last.strip_suffix('\\') {
            whole.push_str(start);
            last = numbered.next().map_or("", |(_, next)| next);
        }
        match fields(&(whole + last)) {
            Ok(fields) if fields.is_empty() => {}
            fields => lines.push(Line { number, rule: fields.and_then(|fields| Fields(fields.into_iter()).rule()) }),
        }
    }
    lines
}

fn fields(line: &str) -> Result<Vec<Vec<Word>>, String> {
    let (mut fields, mut list, mut chars) = (Vec::new(), Vec::new(), line.chars().peekable());
    loop {
        while chars.next_if(|&c| c.is_whitespace() || c == ',').is_some() {}
        let Some(&first) = chars.peek().filter(|&&c| c != '#') else { break };
        let (mut word, mut in_quotes) = (Word { text: String::new(), is_quoted: first == '"' }, false);
        while let Some(c) = chars.next_if(|&c| in_quotes || !(c.is_whitespace() || c == ',' || c == '#')) {
            match c {
                '"' if !in_quotes || chars.next_if_eq(&'"').is_none() => in_quotes = !in_quotes,
                _ => word.text.push(c),
            }
        }
        if in_quotes {
            return Err("a quotation mark is not closed".into());
        }
        list.push(word);
        if chars.peek() != Some(&',') {
            fields.push(std::mem::take(&mut list));
        }
    }
    fields.extend(Some(list).filter(|list| !list.is_empty()));
    Ok(fields)
}

struct Fields(std::vec::IntoIter<Vec<Word>>);

impl Fields {
    fn list(&mut self, what: &str) -> Result<Vec<Word>, String> {
        let list = self.0.next().ok_or_else(|| format!("end-of-line before {what}"))?;
        match list.iter().find(|word| word.keyword().starts_with('@') || word.text.starts_with('/')) {
            Some(Word { text, .. }) => {
                Err(format!("a file or a regular expression in a list is not supported: \"{text}\""))
            }
            None => Ok(list),
        }
    }

    fn one(&mut self, what: &str) -> Result<Word, String> {
        let [word] = self.list(what)?.try_into().map_err(|_| format!("multiple values specified for {what}"))?;
        Ok(word)
    }

    fn rule(mut self) -> Result<Rule, String> {
        let kind = self.one("connection type")?.text;
        if matches!(kind.as_str(), "include" | "include_if_exists" | "include_dir") {
            return Err(format!("\"{kind}\" is not supported"));
        }
        if !KINDS.contains(&kind.as_str()) {
            return Err(format!("invalid connection type \"{kind}\""));
        }
        let (databases, users) = (self.list("database specification")?, self.list("role specification")?);
        let hosts = if kind == "local" { Hosts::Local } else { self.hosts()? };
        let method_name = self.one("authentication method")?.text;
        let can_match = !matches!(kind.as_str(), "local" | "hostgssenc");
        let method = match method_name.as_str() {
            "trust" => Method::Trust,
            "reject" => Method::Reject,
            "scram-sha-256" | "md5" => Method::Scram,
            "password" => Method::Password,
            name if !ABSENT_METHODS.contains(&name) => return Err(format!("invalid authentication method \"{name}\"")),
            name if can_match => return Err(format!("authentication method \"{name}\" is not supported")),
            _ => Method::Reject,
        };
        if let Some(option) = self.0.flatten().next().filter(|_| can_match) {
            // An option's value may be a password.
            let name = option.text.split('=').next().unwrap_or_default();
            return Err(format!("authentication option \"{name}\" is not supported"));
        }
        Ok(Rule { kind, databases, users, hosts, method_name, method })
    }

    fn hosts(&mut self) -> Result<Hosts, String> {
        let word = self.one("IP address specification")?;
        let text = &word.text;
        Ok(match (word.keyword(), text.split_once('/'), text.parse::<IpAddr>()) {
            ("all", ..) => Hosts::All,
            ("samehost", ..) => Hosts::SameHost,
            ("samenet", ..) => Hosts::SameNet,
            (_, Some((address, prefix)), _) => {
                let network = address.parse().ok().zip(prefix.parse().ok());
                let network = network.and_then(|(address, prefix)| IpNet::new(address, prefix).ok());
                Hosts::Network(network.ok_or_else(|| format!("invalid CIDR mask in address \"{text}\""))?)
            }
            (_, _, Ok(address)) => {
                let mask = self.one("netmask specification")?.text;
                let parsed = mask.parse::<IpAddr>().ok().filter(|mask| mask.is_ipv4() == address.is_ipv4());
                let network = parsed.and_then(|mask| IpNet::with_netmask(address, mask).ok());
                Hosts::Network(network.ok_or_else(|| format!("invalid IP mask \"{mask}\" for address {address}"))?)
            }
            _ if text.starts_with('.') => return Err(format!("a suffix of host names is not supported: \"{text}\"")),
            _ if text.contains(':') || text.chars().all(|c| c.is_ascii_digit() || c == '.') => {
                return Err(format!("invalid IP address \"{text}\""));
            }
            _ => Hosts::Named(text.clone()),
        })
    }
}
