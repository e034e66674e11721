//! The options that name a running server.

use surety_server::replication::Conninfo;
use surety_types::Result;

#[derive(clap::Args)]
pub struct Remote {
    /// The server's host [default: localhost]
    #[arg(long, global = true, value_hint = clap::ValueHint::Hostname)]
    host: Option<String>,
    /// The server's port [default: 5432]
    #[arg(short, long, global = true)]
    port: Option<u16>,
    /// The role to connect as. The password comes from PGPASSWORD or ~/.pgpass
    #[arg(short = 'U', long, global = true, value_name = "NAME", default_value = "postgres")]
    pub user: String,
    /// How far to insist on TLS, as in libpq [default: prefer]
    #[arg(long, global = true, value_parser = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"])]
    sslmode: Option<String>,
    /// The certificates to check the server's against, or "system" [default: ~/.postgresql/root.crt]
    #[arg(long, global = true, value_name = "FILE")]
    sslrootcert: Option<String>,
}

impl Remote {
    pub fn is_given(&self) -> bool {
        self.host.is_some() || self.port.is_some()
    }

    pub fn conninfo(self, application: &str) -> Result<Conninfo> {
        let pairs = [
            ("host", self.host),
            ("port", self.port.map(|port| port.to_string())),
            ("user", Some(self.user)),
            ("sslmode", self.sslmode),
            ("sslrootcert", self.sslrootcert),
        ];
        let pairs = pairs.into_iter().filter_map(|(keyword, value)| Some((keyword, value?)));
        Conninfo::from_pairs(pairs.collect(), application)
    }
}
