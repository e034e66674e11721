//! `surety serve`: opens the folder, listens, reloads on SIGHUP, and stops cleanly on SIGINT or SIGTERM.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use surety_os::RealDisk;
use surety_server::{Listeners, Service, replication};
use surety_sql::auth::Verifier;
use surety_sql::session::{Server, Startup};
use surety_sql::settings::{Settings, Source};
use surety_types::{Error, Result, bail, error};

#[derive(clap::Args)]
pub struct Arguments {
    /// The data folder. The first start creates it.
    #[arg(short = 'D', long = "data", value_name = "DIR", default_value = "./surety-data")]
    folder: PathBuf,
    /// The TCP port; 0 takes a free one [default: 5432]
    #[arg(short, long)]
    port: Option<u16>,
    /// A setting, which overrides postgresql.conf in the folder. May be repeated.
    #[arg(short = 'c', long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// A file with the password for "postgres", taken if that role has none. The variable SURETY_PASSWORD may hold it instead.
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("a setting has the form NAME=VALUE")?;
    Ok((name.trim().replace('-', "_"), value.to_owned()))
}

pub fn run(Arguments { folder, port, settings: mut given, password_file }: Arguments) -> Result<()> {
    given.extend(port.map(|port| ("port".to_owned(), port.to_string())));
    let unusable = |cause| error!(IO_ERROR, "could not open the data folder {folder:?}: {cause}");
    let disk = RealDisk::open(&folder).map_err(unusable)?;
    let path = folder.canonicalize().map_err(unusable)?;
    let mut settings = Settings::load(&disk, &given)?;
    crate::log::follow(&settings);
    let password = first_password(password_file)?;
    settings.set("data_directory", &path.to_string_lossy(), Source::Override)?;
    let listeners = Listeners::from_settings(&settings)?;
    let mut links = replication::links(&settings, &path)?;
    crate::archive::link(&mut links, &settings, &path)?;
    allow_many_files();

    tracing::info!("Surety {} is opening {path:?}", env!("CARGO_PKG_VERSION"));
    // Until their handlers are in place the other signals end the process, which is safe at any point of recovery.
    let signals = Signals::new([SIGHUP]).map_err(unwatched)?;
    let server = Server::start(Arc::new(disk), settings, links, |_| {})?;
    make_private(&path);
    server.on_reload(Box::new(|settings| crate::log::follow(settings)));
    let served = secure(&server, &listeners, password).and_then(|()| serve(&server, &listeners, signals));
    served.and(server.close()).inspect(|()| tracing::info!("stopped cleanly"))
}

fn first_password(file: Option<PathBuf>) -> Result<Option<String>> {
    let Some(path) = file else { return Ok(std::env::var("SURETY_PASSWORD").ok().filter(|text| !text.is_empty())) };
    let text = fs::read_to_string(&path).map_err(|cause| error!(IO_ERROR, "could not read {path:?}: {cause}"))?;
    match text.trim_start_matches('\u{feff}').lines().next() {
        None | Some("") => bail!(INVALID_PARAMETER_VALUE, "the first line of the password file {path:?} is empty"),
        Some(line) => Ok(Some(line.to_owned())),
    }
}

/// For a folder that somebody else has made, such as a volume. It is called once the folder has proved to be Surety's.
fn make_private(folder: &Path) {
    let mode = folder.metadata().map(|found| found.permissions().mode());
    let outcome = mode.and_then(|mode| match mode & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(folder, Permissions::from_mode(mode & !0o077)),
    });
    // Its files and folders are private even so.
    outcome.unwrap_or_else(|cause| tracing::warn!("could not make the data folder private: {cause}"));
}

/// Gives the superuser its first password, or warns if other machines would need one.
fn secure(server: &Arc<Server>, listeners: &Listeners, password: Option<String>) -> Result<()> {
    if server.is_in_recovery() || server.credentials("postgres")?.is_none_or(|known| known.verifier.is_some()) {
        return Ok(());
    }
    if let Some(password) = password {
        let mut startup = Startup::new("postgres", "template1");
        startup.settings = [("synchronous_commit", "local"), ("default_transaction_read_only", "off")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        let verifier = Verifier::parse(&password).unwrap_or_else(|| Verifier::new(&password));
        server.connect(startup)?.query(&format!("ALTER ROLE postgres PASSWORD '{verifier}'"))?;
        tracing::info!("role \"postgres\" has been given its first password");
    } else if listeners.are_exposed() {
        tracing::warn!("role \"postgres\" has no password, which other machines need: see --password-file");
    }
    Ok(())
}

fn unwatched(cause: std::io::Error) -> Error {
    error!(SYSTEM_ERROR, "could not watch for signals: {cause}")
}

/// Each connection and each table takes a descriptor, and the usual soft limit is only 1,024.
fn allow_many_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("could not raise the limit on open files: {error}");
    }
}

/// Returns after a signal, or with an error once the engine has failed.
fn serve(server: &Arc<Server>, listeners: &Listeners, mut signals: Signals) -> Result<()> {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| signals.add_signal(signal)).map_err(unwatched)?;
    let (engine, watch) = (server.engine().clone(), signals.handle());
    let end_with_engine = move || {
        engine.wait_until_stopped();
        watch.close();
    };
    thread::Builder::new().name("watch".into()).spawn(end_with_engine).map_err(unwatched)?;

    let service = Service::start(server.clone(), listeners)?;
    for _ in signals.forever().take_while(|&signal| signal == SIGHUP) {
        server.reload();
    }
    tracing::info!("stopping");
    service.stop();
    if let Some(reason) = server.engine().failure() {
        bail!(SYSTEM_ERROR, "the database has stopped, and recovers at the next start: {reason}");
    }
    Ok(())
}
