//! The backslash commands: the few that a dump uses, and the few that finding one's way needs. None runs a program.

use surety_types::codec::quote_literal;
use surety_types::{Error, Result, bail, error};

pub const HELP: &str = r"End a statement with a semicolon. Ctrl-C cancels it, and Ctrl-D leaves.
  \d [NAME]       list tables, views and sequences, or describe one
  \dt \dv \di     list tables, views or indexes
  \l              list databases
  \c DATABASE     connect to another database
  \x [on|off]     show each value on a line of its own
  \timing [on|off]
  \q              leave";

const LIST_DATABASES: &str = "SELECT datname AS name, pg_get_userbyid(datdba) AS owner FROM pg_database ORDER BY 1";

pub enum Command {
    Quit,
    Help,
    /// `None` switches over.
    Expanded(Option<bool>),
    Timing(Option<bool>),
    Connect(String),
    /// Until the same key comes again, no other command is obeyed. A dump guards its own text with this.
    Restrict(String),
    Unrestrict(String),
    /// SQL that stands for it.
    Queries(String),
}

impl Command {
    /// `line` starts with the backslash.
    pub fn parse(line: &str) -> Result<Command> {
        let line = line.trim_end().trim_end_matches(';');
        let (name, argument) =
            line.split_once(char::is_whitespace).map_or((line, ""), |(name, rest)| (name, rest.trim()));
        let switch = || match argument {
            "" => Ok(None),
            _ => surety_types::codec::parse_bool(argument)
                .map(Some)
                .ok_or_else(|| error!(SYNTAX_ERROR, "{name} takes on or off")),
        };
        Ok(match (name, argument) {
            (r"\q" | r"\quit", _) => Command::Quit,
            (r"\?" | r"\h" | r"\help", _) => Command::Help,
            (r"\x", _) => Command::Expanded(switch()?),
            (r"\timing", _) => Command::Timing(switch()?),
            (r"\c" | r"\connect" | r"\restrict" | r"\unrestrict", "") => {
                bail!(SYNTAX_ERROR, "{name} needs an argument")
            }
            (r"\c" | r"\connect", _) => Command::Connect(database_name(argument)?),
            (r"\restrict", key) => Command::Restrict(key.into()),
            (r"\unrestrict", key) => Command::Unrestrict(key.into()),
            (r"\encoding", name) if !name.is_empty() => {
                Command::Queries(format!("SET client_encoding = {}", quote_literal(name)))
            }
            (r"\l" | r"\list", "") => Command::Queries(LIST_DATABASES.into()),
            (r"\d", "") => Command::Queries(list_relations("'r', 'v', 'm', 'S'")),
            (r"\dt", "") => Command::Queries(list_relations("'r'")),
            (r"\dv", "") => Command::Queries(list_relations("'v', 'm'")),
            (r"\di", "") => Command::Queries(list_relations("'i'")),
            (r"\d", relation) => Command::Queries(describe(relation)),
            _ => {
                return Err(Error::unsupported(format_args!("the command {line}")).with_hint(r"\? lists the commands."));
            }
        })
    }
}

/// A word, a quoted name, or what pg_dump writes for a name with other characters.
fn database_name(argument: &str) -> Result<String> {
    let unquoted = |text: &str| Some(text.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\""));
    let name = match argument.strip_prefix("-reuse-previous=on ") {
        Some(options) => unquoted(options).and_then(|options| {
            let mut escaped = options.strip_prefix("dbname='")?.strip_suffix('\'')?.chars();
            Some(
                std::iter::from_fn(|| escaped.next().and_then(|c| if c == '\\' { escaped.next() } else { Some(c) }))
                    .collect(),
            )
        }),
        None => unquoted(argument).or_else(|| (!argument.contains(char::is_whitespace)).then(|| argument.into())),
    };
    name.ok_or_else(|| error!(SYNTAX_ERROR, "\\connect takes only the name of a database"))
}

fn list_relations(kinds: &str) -> String {
    format!(
        "SELECT nspname AS schema, relname AS name,
                CASE relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view'
                             WHEN 'S' THEN 'sequence' ELSE 'index' END AS type,
                pg_get_userbyid(relowner) AS owner
         FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ({kinds}) AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
    )
}

fn describe(relation: &str) -> String {
    let oid = format!("{}::regclass", quote_literal(relation));
    format!(
        "SELECT attname AS column, format_type(atttypid, atttypmod) AS type,
                CASE WHEN attnotnull THEN 'not null' END AS nullable, pg_get_expr(adbin, adrelid) AS default
         FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
         WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
         SELECT conname::text AS name, pg_get_constraintdef(oid) AS definition
         FROM pg_constraint WHERE conrelid = {oid} AND contype <> 'n'
         UNION ALL SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
         WHERE indrelid = {oid} AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE conrelid = indrelid)
         UNION ALL SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = {oid} AND NOT tgisinternal
         ORDER BY 1"
    )
}
